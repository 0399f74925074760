"""The one tracker, stage by stage: admission, filters, running means and confirmed changes."""
