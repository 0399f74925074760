"""The kernels behind `Emissions`, and the arrays that they read."""
