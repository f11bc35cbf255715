"""Makes and recognises tokens. Each is derived from a secret of the fleet, and none is stored."""

import hashlib
import hmac
import re
from secrets import token_urlsafe
from typing import Literal, Protocol, cast

from ...storage.addresses import NAMED_PREFIX, OPERATOR
from ...storage.errors import MootError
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
