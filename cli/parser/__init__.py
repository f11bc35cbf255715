"""Declaring commands, parsing their command lines, and the context in which they run."""
