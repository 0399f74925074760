"""A log's layout, events as arrays, and the spellings that logs and live messages share."""
