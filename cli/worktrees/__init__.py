"""The git work of one machine: worktrees, commits, checks and branches. All of it blocks."""
