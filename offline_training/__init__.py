"""From logs to a model: reading, fitting, selection, evaluation, the report and the simulator."""
