"""Tokens. A session's is derived from its id and the folder's secret, so none is stored."""

import hmac
import secrets

from ..storage.addresses import OPERATOR
from .home import Home, read_if_there, write_atomically


class Tokens:
    def __init__(self, home: Home) -> None:
        self._operator = _kept_secret(home.operator_token)
        self._secret = _kept_secret(home.secret).encode()

    def of_session(self, id: str, created_at: str) -> str:
        # The time is signed too: a deleted session's token must not fit a new one with its id.
        signature = hmac.digest(self._secret, f"{id} {created_at}".encode(), "sha256")
        return f"{id.encode().hex()}.{signature[:20].hex()}"

    def claimed_holder(self, token: str) -> str:
        """`operator`, or the session that the token claims to be, for the caller to verify."""
        if matches(token, self._operator):
            return OPERATOR
        try:
            claimed = bytes.fromhex(token.partition(".")[0]).decode()
        except ValueError:
            return ""
        return "" if claimed == OPERATOR else claimed


def matches(offered: str, expected: str) -> bool:
    return hmac.compare_digest(offered.encode(), expected.encode())


def _kept_secret(path: str) -> str:
    if not read_if_there(path):
        write_atomically(path, secrets.token_hex(32) + "\n")
    return read_if_there(path)
