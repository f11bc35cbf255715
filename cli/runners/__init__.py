"""The processes that carry out runs and outlive the daemon, and the launcher that starts them."""
