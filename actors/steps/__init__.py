"""What happens inside a transaction or a snapshot. Every function here takes the store."""
