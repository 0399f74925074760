"""Forecast accuracy on the public data sets and the simulator."""
