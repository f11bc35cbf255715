"""What every layer shares: the home, limits, validation and the rules for text."""
