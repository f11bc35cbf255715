"""Letting browsers in, and shutting them out."""

from attrs import field, frozen

from ....storage.errors import MootError
from ...base.names import normalize_origin
from ..caller import Caller
from ..tokens import LINK_SECONDS
from .call import Call, Done, Label, method


@frozen
class WebLink:
    """`expires_in` is in seconds."""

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
        allowed = services.gateway.entrance.origins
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
        caller.log("revoked every browser's token")
        return Done()
