"""The `moot` command. Its everyday path imports only the standard library."""
