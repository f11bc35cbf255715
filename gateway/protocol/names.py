"""The names that both ends of a connection have to know."""

PATH = "/v1"
HEALTH_PATH = "/healthz"
METRICS_PATH = "/metrics"

# The response header in which a daemon states its version as it accepts a WebSocket.
VERSION_HEADER = b"moot-version"

# These methods belong to the connection, so they are not in the runtime's table of methods.
CANCEL, MORE = "call.cancel", "msg.more"

SUBSCRIBE, UNSUBSCRIBE = "msg.subscribe", "msg.unsubscribe"
BATCH, ENDED = "msg.batch", "msg.ended"  # the notifications of a subscription

# The query key which says that calls are about the contacted daemon itself, even a standby.
ITSELF = "itself"
