"""Simulated printer nozzle logs, from a small physical story."""
