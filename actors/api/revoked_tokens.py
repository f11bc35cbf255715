"""A record of ended tokens beside the database, so that restoring a backup brings none back.

Each is noted before its commit. If that commit then fails, a restore ends a token that the
operator wanted to end.
"""

import orjson

from ...storage.records import Session
from ...storage.store import Store
from ..base.home import Home, read_if_there, write_atomically, writing_to

_FILE = "revoked"


def note_revoked(home: Home, digest: str) -> None:
    """Records the end of a named token."""
    _append(home, [digest])


def note_rotated(home: Home, session: Session) -> None:
    """Records the end of the token that a session has had until now."""
    _append(home, [session.id, session.created_at, session.token_generation])


def reapply_revocations(home: Home, restored: Store) -> None:
    """Ends each recorded token in a restored database."""
    for line in read_if_there(home.file(_FILE)).splitlines():
        match orjson.loads(line):
            case [str(digest)] if token := restored.tokens.with_digest(digest):
                restored.tokens.remove(token)
            case [str(id), str(created_at), int(ended)] if session := restored.sessions.get(id):
                if session.created_at == created_at:
                    for _ in range(session.token_generation, ended + 1):
                        restored.sessions.renew_token(id)
            case _:
                pass  # the backup does not have it


def _append(home: Home, record: list[object]) -> None:
    with writing_to(home):
        lines = read_if_there(home.file(_FILE)).splitlines()
        write_atomically(home.file(_FILE), "\n".join([*lines, orjson.dumps(record).decode(), ""]))
