"""The daemon's side of the machines that carry out runs for it."""
