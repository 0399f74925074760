"""The forecasts' records in the model file, and the passage tables that they give."""
