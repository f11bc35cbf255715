"""A client that does what moot's errors advise: it repeats a call, with the same key."""

import time

from moot.gateway.client.blocking import BlockingClient
from moot.storage.errors import MootError

_PASSING = (
    "unreachable",
    "outcome-unknown",
    "storage-unreachable",
    "storage-read-only",
    "storage-busy",
)
_PAUSE_SECONDS = 0.2


class Persistent(BlockingClient):
    def __init__(self, endpoint, journal):
        super().__init__(endpoint)
        self._journal = journal

    def call(self, method, params):
        while True:
            try:
                return super().call(method, params)
            except MootError as error:
                self._journal.note("error", time.time(), method, error.code, error.message)
                if error.code not in _PASSING:
                    raise
            time.sleep(_PAUSE_SECONDS)
