"""The names from `typing` that the CLI's everyday path uses.

A type checker sees the real ones. A running program gets stand-ins, because importing `typing`
would add a sixth to the time of every command and hook.
"""

TYPE_CHECKING = False

if TYPE_CHECKING:
    from typing import Any, Literal, NoReturn, cast
else:
    Any = NoReturn = object
    Literal = tuple  # any class that takes a subscript would do

    def cast(_kind, value):
        return value


__all__ = ["TYPE_CHECKING", "Any", "Literal", "NoReturn", "cast"]
