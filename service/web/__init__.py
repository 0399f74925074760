"""What the service shows over HTTP: metrics, health, the API and the live page."""
