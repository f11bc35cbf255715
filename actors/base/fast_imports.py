"""Quick stand-ins for standard modules, for the code that every command and hook loads.

Agents run `moot` for each message and each tool call, and most of its 23 ms goes on imports. The
table has the time that each stand-in saves, measured alone in a fresh Python 3.11. The figures
overlap, because several of these modules import `re` or `enum`.

| In place of            | Use                           | Saves  |
|------------------------|-------------------------------|--------|
| `typing`               | `Any`, `cast` and so on       | 6 ms   |
| `json`                 | `json.dumps` and `json.loads` | 5 ms   |
| `socket`               | `raw_socket`                  | 4 ms   |
| `signal`               | `raw_signal`                  | 2 ms   |
| `datetime`             | `parse_timestamp`             | 1 ms   |
| a package's re-exports | `lazy_exports`                | 95+ ms |

Only this file imports private modules of the standard library. All other code imports in the usual
way. For JSON that means orjson in the daemon, and the standard `json` in the CLI and the runners,
because orjson takes 13 ms to import.
"""

import _socket as raw_socket
import sys
from collections.abc import Callable

TYPE_CHECKING = False

if TYPE_CHECKING:
    import signal as raw_signal
    from datetime import datetime
    from typing import Any, Literal, NoReturn, cast
else:
    import _signal as raw_signal  # `signal` only wraps this module's numbers in enums.

    Any = NoReturn = object
    Literal = tuple  # Any class that takes a subscript would do.

    def cast(_kind, value):
        return value


# The C core of `json` is private, so a Python newer than those tested gets the whole package.
if TYPE_CHECKING or sys.version_info >= (3, 16):
    from json import dumps as _dumps
    from json import loads as _loads
else:
    from _json import encode_basestring, encode_basestring_ascii, make_encoder, make_scanner

    class _DecoderDefaults:
        strict = True
        object_hook = object_pairs_hook = array_hook = None
        parse_int = int
        parse_float = parse_constant = float

    _scan = make_scanner(_DecoderDefaults)

    def _refuse(value):
        raise TypeError(f"Object of type {type(value).__name__} is not JSON serializable")

    def _dumps(value, *, ensure_ascii=True, allow_nan=True, separators=(", ", ": ")):
        quote = encode_basestring_ascii if ensure_ascii else encode_basestring
        comma, colon = separators
        encode = make_encoder({}, _refuse, quote, None, colon, comma, False, False, allow_nan)
        return "".join(encode(value, 0))

    def _loads(data):
        try:
            text = data.decode() if isinstance(data, bytes) else data
            value, end = _scan(text, 0)
            if not text[end:].strip(" \t\r\n"):
                return value
        except (StopIteration, SystemError, ValueError):
            pass
        # The package also accepts leading white space, and says what is wrong with bad input.
        from json import loads

        return loads(data)


class json:
    """The two functions of the `json` package that the fast start-up path needs."""

    dumps = staticmethod(_dumps)
    loads = staticmethod(_loads)


def parse_timestamp(text: str) -> "datetime":
    """Parse an ISO 8601 time. Output as JSON never needs this, so the import is deferred."""
    if TYPE_CHECKING:
        from datetime import datetime
    else:
        from _datetime import datetime

    return datetime.fromisoformat(text)


def lazy_exports(package: str) -> Callable[[str], object]:
    """Return a `__getattr__` that imports each public name of a package on first use.

    The package lists each name once, as `from .module import Name as Name` under
    `if TYPE_CHECKING`. Type checkers read those lines, and so does this function, which also
    derives `__all__` from them. The CLI can thus import a package without loading Trio.
    """
    modules: dict[str, str] = {}

    def load(name: str) -> object:
        from importlib import import_module

        if not modules:
            modules.update(_find_exports(package))
        if name == "__all__":
            return sorted(modules)
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(modules[name], package), name)

    return load


def _find_exports(package: str) -> dict[str, str]:
    """Map each name that a package's source re-exports to the module that defines it."""
    import ast

    loader: Any = sys.modules[package].__loader__
    return {
        alias.name: "." * node.level + (node.module or "")
        for node in ast.walk(ast.parse(loader.get_source(package)))
        if isinstance(node, ast.ImportFrom)
        for alias in node.names
        if alias.asname == alias.name
    }


__all__ = ["Any", "Literal", "NoReturn", "cast", "raw_signal", "raw_socket"]  # only re-exported
