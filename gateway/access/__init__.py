"""Access control for connections: tokens, origins and TLS."""
