"""The parts of a model around its modes and forecasts: its clock, its names and its summary."""
