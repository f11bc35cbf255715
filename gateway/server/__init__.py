"""The server: listeners, WebSocket and POST connections, and a standby's relay."""
