"""The `moot` command. Its everyday path imports only the standard library.

Only the names in `__all__` are public.
"""

from ..actors.base.lazy import lazy_exports
from ..actors.base.light_typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .hosts.launcher import ProcessLauncher
else:
    __getattr__ = lazy_exports(__name__, {".hosts.launcher": ["ProcessLauncher"]})

__all__ = ["ProcessLauncher"]
