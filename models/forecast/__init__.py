"""Forecasts: passage tables, and the entry weights that each forecaster gives their rows."""
