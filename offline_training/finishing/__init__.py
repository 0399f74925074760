"""All that follows fitting: names, severities, horizons, the summary, and users' edits."""
