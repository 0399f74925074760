"""Learning what healthy is: the habits of sensors, baselines, ranges and the stages of wear."""
