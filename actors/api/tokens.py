"""Making, checking and revoking tokens. Each is derived from a secret, and none is stored."""

import hashlib
import hmac
import math
import re
from collections.abc import Callable
from secrets import token_urlsafe
from typing import Literal, Protocol, cast

import orjson
import trio

from ...storage.addresses import NAMED_PREFIX, OPERATOR
from ...storage.errors import MootError
from ...storage.records import Session
from ...storage.store import Store
from ..base.home import Home, read_if_there, write_atomically, writing_to
from ..kernel.actor import logger
from .grants import Grant, Revocations
from .secrets import Secrets

LINK_SECONDS = 300
BROWSER_SECONDS = 30 * 24 * 3600
BROWSER_PREFIX = "web."

LINES_AT_ONCE = 10  # how many refusals are logged in each period
_PERIOD_MINUTES = 10
# This file lists revoked tokens outside the database, so that restoring a backup revives none.
# Each is recorded before its commit. If that commit fails, a restore still revokes the token,
# which is what the operator wanted.
_REVOKED_FILE = "revoked"

BrowserRole = Literal["operator", "viewer"]

_BROWSERS = "\0browsers"  # the key of their revocation, which is no session's id


class SignedSession(Protocol):
    """The fields of a session from which its token is derived."""

    @property
    def id(self) -> str: ...
    @property
    def created_at(self) -> str: ...
    @property
    def token_generation(self) -> int: ...


class Tokens:
    """The source of the operator's, sessions', runs' and named tokens."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self.revocations = Revocations()
        self.browsers = BrowserTokens(secrets, self.revocations)

    def of_session(self, session: SignedSession) -> str:
        """Derive a session's token."""
        # The time is signed too: a deleted session's token must not fit a new one with its id.
        signed = f"{session.id} {session.created_at}"
        if session.token_generation:
            signed = f"\2{session.token_generation} {signed}"
        return f"{session.id.encode().hex()}.{self._signature(signed.encode())[:20].hex()}"

    def of_run(self, session: SignedSession, number: int) -> str:
        """Return a run's token. It stays valid until that run or a later one is abandoned."""
        # The token has to outlast its run, because a warm agent does.
        signature = self._signature(f"\3{number} {self.of_session(session)}".encode())
        return f"{session.id.encode().hex()}.{number}.{signature[:20].hex()}"

    def named(self, seed: str) -> str:
        """Derive a named token from `seed`, so that a repeated call can return the same token."""
        return NAMED_PREFIX + self._signature(b"\1" + seed.encode())[:20].hex()

    def fingerprint(self, content: bytes) -> str:
        return fingerprint(self._secrets["signing"], content)

    def claimed_holder(self, token: str) -> str:
        """Return `operator`, or the unverified id of the session that the token names, or ""."""
        if matches(token, self._secrets["operator"]):
            return OPERATOR
        try:
            claimed = bytes.fromhex(token.partition(".")[0]).decode()
        except ValueError:
            return ""
        return "" if claimed == OPERATOR else claimed

    async def renew_operator_token(self) -> str:
        """Replace the operator's token, disconnect its users, and return the new one."""

        def revoke_old_tokens() -> None:
            self.revocations.announce([OPERATOR])
            self.browsers.disconnect_all()

        await self._secrets.renew("operator", revoke_old_tokens)
        return self._secrets["operator"]

    def _signature(self, content: bytes) -> bytes:
        return hmac.digest(self._secrets["signing"].encode(), content, "sha256")


class BrowserTokens:
    """Single-use sign-in links, and the browser tokens they give, which survive a restart."""

    def __init__(self, secrets: Secrets, revocations: Revocations) -> None:
        self._secrets = secrets
        self._revocations = revocations
        self._links: dict[str, tuple[float, BrowserRole]] = {}

    def new_link(self, now: float, role: BrowserRole = "operator") -> str:
        """Return the secret of a new sign-in link, and drop the links that have expired."""
        secret = token_urlsafe(24)
        self._links = {link: payload for link, payload in self._links.items() if now < payload[0]}
        self._links[secret] = now + LINK_SECONDS, role
        return secret

    def exchange(self, offered: str, now: float) -> str:
        """Return a new token with the same role, for a link's secret or a valid token."""
        deadline, role = self._links.pop(offered, (now, ""))
        if deadline <= now:
            role = self.grant(offered, now).role
        return self._sign(f"{int(now + BROWSER_SECONDS)}.{role}")

    def grant(self, token: str, now: float) -> Grant:
        """Return the grant of a browser's token, or raise `unauthorized`."""
        payload = token.removeprefix(BROWSER_PREFIX).rpartition(".")[0]
        deadline, _, role = payload.partition(".")
        is_genuine = role in ("operator", "viewer") and matches(token, self._sign(payload))
        if not (is_genuine and now < int(deadline)):
            why = "The link or token is used up, expired or revoked."
            raise MootError("unauthorized", f"{why} Run `moot web` for a new link.")
        role, revoked = cast(BrowserRole, role), self._revocations.event(_BROWSERS)
        return Grant(role, expires_at=int(deadline), revoked=revoked, is_browser=True)

    async def revoke(self) -> None:
        await self._secrets.renew("browser", self.disconnect_all)

    def disconnect_all(self) -> None:
        self._links.clear()
        self._revocations.announce([_BROWSERS])

    def _sign(self, payload: str) -> str:
        # The operator's token is part of the key, so replacing it signs out its browsers too.
        key = f"{self._secrets['operator']} {self._secrets['browser']}".encode()
        signature = hmac.digest(key, payload.encode(), "sha256")
        return f"{BROWSER_PREFIX}{payload}.{signature[:20].hex()}"


def claimed_run(token: str) -> int:
    """Return the unverified run number in a session's token, or 0."""
    found = re.fullmatch(r"\w+\.([0-9]{1,18})\.\w+", token)
    return int(found[1]) if found else 0


def fingerprint(signing_secret: str, content: bytes) -> str:
    """Return a keyed hash, which identifies `content` and reveals nothing of it."""
    return hmac.digest(signing_secret.encode(), b"\0" + content, "sha256")[:16].hex()


def digest_of(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def matches(offered: str, expected: str) -> bool:
    """Compare two tokens in constant time, so that timing gives no token away."""
    return hmac.compare_digest(offered.encode(), expected.encode())


class Refusals:
    """A counter of refused tokens, which logs only the first few in each period."""

    def __init__(self) -> None:
        self.total = 0
        self._in_period = 0
        self._period_ends = -math.inf

    def note(self, peer: Callable[[], str], why: MootError) -> None:
        """Count a refused token, and log it unless this period's limit of lines is reached."""
        if trio.current_time() >= self._period_ends:
            if (unlogged := self._in_period - LINES_AT_ONCE) > 0:
                logger.warning("%d more tokens were refused, and not logged.", unlogged)
            self._in_period, self._period_ends = 0, trio.current_time() + _PERIOD_MINUTES * 60
        self.total += 1
        self._in_period += 1
        if self._in_period <= LINES_AT_ONCE:
            logger.warning("Refused a token from %s: %s", peer(), why)
        elif self._in_period == LINES_AT_ONCE + 1:
            logger.warning("For up to %d minutes, refusals are only counted.", _PERIOD_MINUTES)


def note_revoked(home: Home, digest: str) -> None:
    """Record that a named token is revoked."""
    _append_to_revoked_file(home, [digest])


def note_rotated(home: Home, session: Session) -> None:
    """Record that a session's current token is revoked."""
    _append_to_revoked_file(home, [session.id, session.created_at, session.token_generation])


def reapply_revocations(home: Home, restored: Store) -> None:
    """Revoke each recorded token in a restored database."""
    for line in read_if_there(home.file(_REVOKED_FILE)).splitlines():
        match orjson.loads(line):
            case [str(digest)] if token := restored.tokens.with_digest(digest):
                restored.tokens.remove(token)
            case [str(id), str(created_at), int(ended)] if session := restored.sessions.get(id):
                if session.created_at == created_at:
                    for _ in range(session.token_generation, ended + 1):
                        restored.sessions.renew_token(id)
            case _:
                pass  # the backup does not have it


def _append_to_revoked_file(home: Home, record: list[object]) -> None:
    with writing_to(home):
        lines = read_if_there(home.file(_REVOKED_FILE)).splitlines()
        write_atomically(
            home.file(_REVOKED_FILE), "\n".join([*lines, orjson.dumps(record).decode(), ""])
        )
