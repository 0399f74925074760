"""Settings of the tracker that need the fitted modes: what is a surprise, and what a gap means."""
