"""The daemon as a process: running, starting and stopping it, and copying its database."""
