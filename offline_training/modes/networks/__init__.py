"""The M step for the networks: standard units, completed rows, parameters, scores and the search for arcs."""
