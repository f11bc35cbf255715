"""Calling the methods from Python: dispatch, and the typed handles that all clients share."""
