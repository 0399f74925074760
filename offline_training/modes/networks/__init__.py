"""The M step for the networks: completed rows, parameters, scores and the search for arcs."""
