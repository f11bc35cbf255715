"""The paths and method names of the protocol, and the WebSocket framing (RFC 6455) of moot."""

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

CONTINUATION, TEXT, CLOSE, PING, PONG = 0, 1, 8, 9, 10
FINAL = MASKED = 0x80

_LONGEST_REASON = 123


class CloseCode:
    """The codes of Close frames. `HOME_GONE` is moot's own, and tells a client not to reconnect."""

    NORMAL = 1000
    GOING_AWAY = 1001
    NONE_GIVEN = 1005
    DROPPED = 1006
    POLICY_VIOLATION = 1008
    INTERNAL_ERROR = 1011
    HOME_GONE = 4000


def frame_head(opcode: int, size: int, flags: int = 0) -> bytes:
    """Return the header of a final frame whose payload has `size` bytes."""
    if size < 126:
        return bytes([FINAL | opcode, flags | size])
    if size < 1 << 16:
        return bytes([FINAL | opcode, flags | 126]) + size.to_bytes(2)
    return bytes([FINAL | opcode, flags | 127]) + size.to_bytes(8)


def close_frame(code: int, reason: str) -> bytes:
    """Return a server's Close frame. A long reason is cut at a character boundary."""
    text = reason.encode()[:_LONGEST_REASON].decode(errors="ignore").encode()
    payload = b"" if code == CloseCode.NONE_GIVEN else code.to_bytes(2) + text
    return frame_head(CLOSE, len(payload)) + payload
