"""The names that both ends of a connection have to know."""

PATH = "/v1"
HEALTH_PATH = "/healthz"
METRICS_PATH = "/metrics"

# This method belongs to the connection, so it is not in the runtime's table of methods.
CANCEL = "call.cancel"

# In a handshake's query, it says that the calls are about the daemon itself, even a standby.
ITSELF = "itself"
