"""The wire format that the server and the clients share. This package does no I/O."""
