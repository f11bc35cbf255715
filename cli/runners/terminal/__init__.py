"""Interactive runs: an agent in a PTY, shared between a person and moot's hints."""
