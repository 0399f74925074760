"""How a machine is: failed sensors, residuals, stages of wear, the condition and its evidence."""
