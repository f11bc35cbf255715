"""Makes and recognises tokens. Each is derived from a secret of the fleet, and none is stored."""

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

BrowserRole = Literal["operator", "viewer"]

_BROWSERS = "\0browsers"  # the key of their revocation, which is no session's id


class Holder(Protocol):
    """What a session's token is made of."""

    @property
    def id(self) -> str: ...
    @property
    def created_at(self) -> str: ...
    @property
    def token_generation(self) -> int: ...


class Tokens:
    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self.revocations = Revocations()
        self.browsers = BrowserTokens(secrets, self.revocations)

    def of_session(self, session: Holder) -> str:
        # The time is signed too: a deleted session's token must not fit a new one with its id.
        signed = f"{session.id} {session.created_at}"
        if session.token_generation:
            signed = f"\2{session.token_generation} {signed}"
        return f"{session.id.encode().hex()}.{self._signature(signed.encode())[:20].hex()}"

    def of_run(self, session: Holder, number: int) -> str:
        """It outlasts its run, as a warm agent does, unless that run or a later one is given up."""
        signature = self._signature(f"\3{number} {self.of_session(session)}".encode())
        return f"{session.id.encode().hex()}.{number}.{signature[:20].hex()}"

    def named(self, seed: str) -> str:
        """The same seed gives the same token, so a call that is repeated can return it again."""
        return NAMED_PREFIX + self._signature(b"\1" + seed.encode())[:20].hex()

    def fingerprint(self, content: bytes) -> str:
        return fingerprint(self._secrets["signing"], content)

    def claimed_holder(self, token: str) -> str:
        """`operator`, or the session that the token claims to be, for the caller to verify."""
        if matches(token, self._secrets["operator"]):
            return OPERATOR
        try:
            claimed = bytes.fromhex(token.partition(".")[0]).decode()
        except ValueError:
            return ""
        return "" if claimed == OPERATOR else claimed

    async def renew_operator_token(self) -> str:
        def shut_out() -> None:
            self.revocations.announce([OPERATOR])
            self.browsers.revoke_all()

        await self._secrets.renew("operator", shut_out)
        return self._secrets["operator"]

    def _signature(self, content: bytes) -> bytes:
        return hmac.digest(self._secrets["signing"].encode(), content, "sha256")


class BrowserTokens:
    """A link's secret is good for one exchange. The token that it buys outlives the daemon."""

    def __init__(self, secrets: Secrets, revocations: Revocations) -> None:
        self._secrets = secrets
        self._revocations = revocations
        self._links: dict[str, tuple[float, BrowserRole]] = {}

    def new_link(self, now: float, role: BrowserRole = "operator") -> str:
        secret = token_urlsafe(24)
        self._links = {link: terms for link, terms in self._links.items() if now < terms[0]}
        self._links[secret] = now + LINK_SECONDS, role
        return secret

    def exchange(self, offered: str, now: float) -> str:
        """A new token with the same role, for a link's secret or a token that is still good."""
        deadline, role = self._links.pop(offered, (now, ""))
        if deadline <= now:
            role = self.grant(offered, now).role
        return self._token(f"{int(now + BROWSER_SECONDS)}.{role}")

    def grant(self, token: str, now: float) -> Grant:
        terms = token.removeprefix(BROWSER_PREFIX).rpartition(".")[0]
        deadline, _, role = terms.partition(".")
        is_genuine = role in ("operator", "viewer") and matches(token, self._token(terms))
        if not (is_genuine and now < int(deadline)):
            raise MootError(
                "unauthorized",
                "The link or token is used up, expired or revoked. Run `moot web` for a new link.",
            )
        revocation = self._revocations.of(_BROWSERS)
        return Grant(
            cast(BrowserRole, role),
            expires_at=int(deadline),
            revocation=revocation,
            is_browser=True,
        )

    async def revoke(self) -> None:
        await self._secrets.renew("browser", self.revoke_all)

    def revoke_all(self) -> None:
        self._links.clear()
        self._revocations.announce([_BROWSERS])

    def _token(self, terms: str) -> str:
        # Whoever replaces the operator's token means to shut out its browsers too.
        key = f"{self._secrets['operator']} {self._secrets['browser']}".encode()
        signature = hmac.digest(key, terms.encode(), "sha256")
        return f"{BROWSER_PREFIX}{terms}.{signature[:20].hex()}"


def claimed_run(token: str) -> int:
    """The number of the run that a session's token claims to be of, or 0."""
    found = re.fullmatch(r"\w+\.([0-9]{1,18})\.\w+", token)
    return int(found[1]) if found else 0


def fingerprint(signing_secret: str, content: bytes) -> str:
    """A name for `content` that tells nothing of it."""
    return hmac.digest(signing_secret.encode(), b"\0" + content, "sha256")[:16].hex()


def digest_of(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def matches(offered: str, expected: str) -> bool:
    """Takes the same time wherever the two differ, so that timing gives no token away."""
    return hmac.compare_digest(offered.encode(), expected.encode())


LINES_AT_ONCE = 10
_PERIOD_MINUTES = 10


class Refusals:
    def __init__(self) -> None:
        self.total = 0
        self._in_period = 0
        self._period_ends = -math.inf

    def note(self, peer: Callable[[], str], why: MootError) -> None:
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


# A record of ended tokens beside the database, so that restoring a backup brings none back.
# Each is noted before its commit. If that commit then fails, a restore ends a token that the
# operator wanted to end.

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
