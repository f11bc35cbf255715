"""JSON-RPC's number for an error, by its slug."""

STANDARD_NUMBERS = {
    "parse-error": -32700,
    "invalid-request": -32600,
    "unknown-method": -32601,
    "invalid": -32602,
    "internal": -32603,
}
REFUSED = -32000  # any other
