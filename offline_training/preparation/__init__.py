"""All that is settled before fitting: the clock, the forecasts to make and the sensors."""
