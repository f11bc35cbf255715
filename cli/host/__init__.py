"""`moot host`: carries out, on this machine, the runs of a daemon on another."""
