"""Backtests: forecasts that saw only the past, scored against what happened next."""
