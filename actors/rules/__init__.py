"""Pure functions and tables. Nothing here does I/O or needs Trio."""
