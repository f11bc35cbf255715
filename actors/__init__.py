"""The moot runtime, for a program that embeds it. Only the names in `__all__` are public."""

from typing import TYPE_CHECKING

from .lazy import lazy_exports

if TYPE_CHECKING:
    from ..storage.errors import MootError
    from ..storage.records import Batch, Mark, Message, Receipt
    from .handle import Handle
    from .launcher import Exit, Launch, Launcher
    from .profiles import Profile
    from .rules.delivery import Delivery
    from .rules.liveness import Notice
    from .rules.page import Page
    from .runtime import Runtime, open_runtime
    from .steps.mail import Sent
    from .views import Outcome, SessionInfo

__all__ = [
    "Batch",
    "Delivery",
    "Exit",
    "Handle",
    "Launch",
    "Launcher",
    "Mark",
    "Message",
    "MootError",
    "Notice",
    "Outcome",
    "Page",
    "Profile",
    "Receipt",
    "Runtime",
    "Sent",
    "SessionInfo",
    "open_runtime",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "..storage.errors": ["MootError"],
        "..storage.records": ["Batch", "Mark", "Message", "Receipt"],
        ".profiles": ["Profile"],
        ".steps.mail": ["Sent"],
        ".handle": ["Handle"],
        ".launcher": ["Exit", "Launch", "Launcher"],
        ".rules.delivery": ["Delivery"],
        ".rules.liveness": ["Notice"],
        ".rules.page": ["Page"],
        ".runtime": ["Runtime", "open_runtime"],
        ".views": ["Outcome", "SessionInfo"],
    },
)
