"""Reading logs as people keep them, and writing tables."""
