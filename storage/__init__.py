"""The synchronous store. Internal: programs use `moot.actors` and `moot.gateway`."""
