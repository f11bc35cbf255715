"""Starting and tracking processes: their environments and groups, and a run's files."""
