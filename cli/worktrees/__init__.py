"""The git work of coding queues and of sessions with a worktree. Every call here blocks."""
