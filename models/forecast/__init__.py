"""Forecasts as first-passage laws: entry weights over phases times a passage table."""
