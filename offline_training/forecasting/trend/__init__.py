"""Fitting the `trend` forecaster."""
