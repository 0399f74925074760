"""Running a model: the tracker, the forecasters, and the estimates that they make."""
