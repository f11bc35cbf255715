"""The Trio, asyncio and blocking clients. The blocking one imports only the standard library."""
