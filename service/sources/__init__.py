"""A plant's own topics: their formats, and how their messages become events in order of time."""
