"""Making, listing, revoking and rotating tokens."""

from functools import partial
from secrets import token_hex
from typing import Annotated

from attrs import asdict, field, frozen

from ....storage.database import timestamp
from ....storage.errors import MootError
from ....storage.project_names import stored
from ....storage.store import Store
from ....storage.tokens import NamedToken, TokenRole
from ...base.limits import NAMED_TOKENS, too_large
from ...base.validation import check_token_name, normalize_origin
from ..caller import Caller, invalid
from ..lookup import find_project, find_session
from ..tokens import LINK_SECONDS, digest_of, note_revoked, note_rotated
from .base import Call, Done, Keyed, Label, Query, Target, Write, method

_LONGEST_LIFE_SECONDS = 100 * 365 * 86400


def _check_lifetime(seconds: float | None) -> None:
    if seconds is not None and not 0 < seconds <= _LONGEST_LIFE_SECONDS:
        raise invalid("Give a time from now up to 100 years, or leave it out.")


@frozen
class TokenInfo:
    """A named token. With no `project` it reaches all, and with no `expires_at` never expires."""

    name: str
    role: TokenRole
    created_at: str
    project: str = ""
    expires_at: str = ""
    expired: bool = False


def _token_info(store: Store, token: NamedToken) -> TokenInfo:
    end = token.expires_at
    expiry = (timestamp(end), end <= store.wall_time) if end else ("", False)
    return TokenInfo(token.name, token.role, token.created_at, token.project, *expiry)


@frozen(kw_only=True)
class NewToken(TokenInfo):
    token: str = field(repr=False)


@method("token.create", "operator")
class CreateToken(Keyed[NewToken]):
    """Makes a token with a role. Only its digest is stored, so it cannot be shown again.

    With a `project`, it reaches no other. `expires` is in seconds from now.
    """

    name: Annotated[str, check_token_name]
    role: TokenRole
    project: str = ""
    expires: Annotated[float | None, _check_lifetime] = None

    async def run(self, caller: Caller) -> NewToken:
        salt = self.key or token_hex(16)

        def derive_token(at: str) -> str:
            return caller.services.tokens.named(f"{self.name} {at} {salt}")

        def step(store: Store) -> TokenInfo:
            if self.project:
                find_project(store, self.project)
            if len(store.tokens.all()) >= NAMED_TOKENS:
                raise too_large("This fleet", NAMED_TOKENS, "named tokens")
            digest = digest_of(derive_token(store.stamp))
            end = store.wall_time + self.expires if self.expires else 0
            token = NamedToken(self.name, digest, self.role, self.project, store.stamp, end)
            store.tokens.add(token)
            caller.audit(f"made the {self.role} token {self.name}", store)
            return _token_info(store, token)

        # The result that is stored for a repeat must not have the token in it.
        made = await self.commit(caller, step, TokenInfo)
        return NewToken(**asdict(made), token=derive_token(made.created_at))


@frozen
class TokenList:
    tokens: tuple[TokenInfo, ...]


@method("token.list", "operator")
class ListTokens(Query[TokenList]):
    """Lists the named tokens of every project, by name."""

    def read(self, store: Store, caller: Caller) -> TokenList:
        return TokenList(tuple(_token_info(store, token) for token in store.tokens.all()))


@method("token.revoke", "operator")
class RevokeToken(Write[TokenInfo]):
    """Removes a named token, and closes the connections that were opened with it."""

    name: Target

    def apply(self, store: Store, caller: Caller) -> TokenInfo:
        token = store.tokens.named(self.name)
        if token is None:
            raise MootError(
                "unknown-token",
                "There is no token of that name. `moot token list` has the names, and "
                "`moot token rotate SESSION` voids a session's token.",
            )
        note_revoked(caller.services.home, token.digest)
        store.tokens.remove(token)
        caller.audit(f"revoked the token {token.name}", store)
        return _token_info(store, token)


@frozen
class Rotated:
    """A new token. With `has_run`, the session's live run has the old one, and can act no more."""

    token: str = field(repr=False)
    has_run: bool = False


@frozen
class _Renewed:
    """The result stored for a repeat: what the token is derived from, but not the token."""

    id: str
    created_at: str
    token_generation: int
    has_run: bool


@method("token.rotate", "operator")
class RotateToken(Keyed[Rotated]):
    """Gives a `session`, or without one the operator, a new token.

    It closes the connections of the old. A new token for the operator also signs every browser out.
    """

    session: Target | None = None

    async def run(self, caller: Caller) -> Rotated:
        tokens = caller.services.tokens
        if self.session is None:
            token = await tokens.renew_operator_token()
            caller.audit("rotated the operator's token")
            return Rotated(token)
        renewed = await self.commit(
            caller, partial(_rotate_session_token, caller, self.session), _Renewed
        )
        return Rotated(tokens.of_session(renewed), renewed.has_run)


def _rotate_session_token(caller: Caller, target: str, store: Store) -> _Renewed:
    if store.tokens.named(target) and not store.sessions.named(stored(caller.project, target)):
        raise invalid(
            f"{target} is a named token, not a session. To replace it, make another with "
            f"`moot token create`, and then run `moot token revoke {target}`."
        )
    session = find_session(store, caller.project, target)
    note_rotated(caller.services.home, session)
    store.sessions.renew_token(session.id)
    caller.audit(f"rotated the token of {session.name}", store)
    generation, has_run = session.token_generation + 1, bool(store.runs.of_session(session.id))
    return _Renewed(session.id, session.created_at, generation, has_run)


@frozen
class WebLink:
    """A link that signs a browser in. `expires_in` is in seconds."""

    url: str = field(repr=False)
    expires_in: int


@method("web.link", "operator")
class MakeLink(Call[WebLink]):
    """Makes a link that signs one browser in to the web app, as the operator or `read_only`.

    `origin` is one of `[gateway] origins`. Without it, the link is for this machine.
    """

    origin: Label = ""
    read_only: bool = False

    async def run(self, caller: Caller) -> WebLink:
        services = caller.services
        allowed = services.gateway.address.origins
        if not allowed:
            raise MootError("no-gateway", "This runtime has no gateway. Put it inside `serve`.")
        origin = normalize_origin(self.origin) or allowed[0]
        if origin not in allowed:
            raise MootError(
                "unknown-origin",
                f"{origin[:200]!r} is not one of {', '.join(allowed)}. Add it to [gateway] origins "
                "in config.toml, then run `moot daemon restart`.",
            )
        role = "viewer" if self.read_only else "operator"
        secret = services.tokens.browsers.new_link(services.clock.wall(), role)
        # A fragment is sent to no server, so it gets into no proxy's log.
        return WebLink(f"{origin}/#link={secret}", LINK_SECONDS)


@method("web.revoke", "operator")
class Revoke(Call[Done]):
    """Signs every browser out at once, and voids the links that have not been used."""

    async def run(self, caller: Caller) -> Done:
        await caller.services.tokens.browsers.revoke()
        caller.audit("revoked every browser's token")
        return Done()
