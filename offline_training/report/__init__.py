"""The model report: one HTML file made from a model file alone."""
