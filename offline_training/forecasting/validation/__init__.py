"""Trying forecasters on held-out data."""
