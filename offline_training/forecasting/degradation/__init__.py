"""Fitting the `degradation` forecaster."""
