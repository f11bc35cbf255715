"""The runtime as a whole: opening it, wiring its actors together, and the launcher protocol."""
