"""Which columns are sensors, how each is modelled, and what the modes look like through them."""
