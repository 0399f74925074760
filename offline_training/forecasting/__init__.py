"""Fitting, choosing and calibrating the forecasters."""
