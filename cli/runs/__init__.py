"""What a runner and the daemon share: its folder, its process group and its environment."""
