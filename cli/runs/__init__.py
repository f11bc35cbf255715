"""Agents as processes: the launcher in the daemon, and the hosts that outlive it."""
