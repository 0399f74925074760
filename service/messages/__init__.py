"""What travels on the topics: reading events, and writing logs, estimates, changes and rejects."""
