"""The terminal browser: `app` handles keys, `model` has the state, and `screen` lays it out."""
