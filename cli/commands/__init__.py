"""One module for each group of commands. `catalogue` loads them on demand."""
