"""What travels on the topics: messages as bytes, and the events in them."""
