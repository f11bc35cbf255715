"""The storage actor, through which every write goes, and the actors that maintain the store."""
