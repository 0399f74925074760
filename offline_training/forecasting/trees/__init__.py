"""Fitting the `trees` forecaster."""
