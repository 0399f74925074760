"""The `modewatch` command: thin wiring with lazy imports."""
