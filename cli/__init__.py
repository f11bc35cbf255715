"""The `moot` command. Its fast start-up path imports only the standard library.

Only the names in `__all__` are public.
"""

from ..actors.base.fast_imports import TYPE_CHECKING, lazy_exports

if TYPE_CHECKING:
    from .runners.launcher import ProcessLauncher as ProcessLauncher
else:
    __getattr__ = lazy_exports(__name__)
