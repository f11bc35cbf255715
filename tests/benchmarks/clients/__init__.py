"""A raw-socket client for each protocol, so that no server is judged by its library."""
