"""Agents that speak the Agent Client Protocol, kept warm between their runs."""
