"""The machines' state, and what a batch of messages does to it. Nothing here knows of a broker."""
