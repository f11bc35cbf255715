"""The one converter between outside values and our types. It coerces nothing.

A field typed `Annotated[T, check]` must also pass `check`. A field that has its default is
left out when written.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from operator import eq
from typing import Annotated, Any, Literal, TypeVar, cast, get_args, get_origin

import attrs
import cattrs
import orjson

from ...storage.addresses import readable
from ...storage.errors import MootError
from ...storage.project_names import MarkedText, Name, StreamName, shown, shown_stream
from ...storage.records import Message, seen_from
from .limits import LIST_ITEMS, too_large

T = TypeVar("T")
Hook = Callable[[Any, Any], Any]

converter = cattrs.Converter(
    forbid_extra_keys=True, omit_if_default=True, unstruct_collection_overrides={tuple: list}
)
# A client reads results with this one, so that a newer daemon may add keys.
_lenient = cattrs.Converter()

_TOO_LARGE = 2**62  # so that the sum of two still fits the 64 bits of a database

_TYPE_NAMES: dict[type, str] = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "a table of keys",
    type(None): "null",
}


def _wrong_type(expected: type, value: object) -> MootError:
    found = _TYPE_NAMES.get(type(value), type(value).__name__)
    return MootError("invalid", f"Expected {_TYPE_NAMES[expected]}, not {found}.")


def _parse_text(value: object, _: Any) -> str:
    if not isinstance(value, str):
        raise _wrong_type(str, value)
    if "\0" in value:
        raise MootError("invalid", "The text has a NUL character.")
    if not value.isascii():
        value.encode()  # raises on a lone surrogate
    return value


def _parse_whole_number(value: object, _: Any) -> int:
    """Accept an int, or like JSON Schema's `integer` a float such as `5.0` while it is exact."""
    if not (type(value) is int or (type(value) is float and value.is_integer())):
        raise _wrong_type(int, value)
    _check_range(value, _TOO_LARGE if type(value) is int else 2**53)
    return int(value)


def _check_range(value: float, limit: int) -> None:
    if value < 0:
        raise MootError("invalid", f"{value} is negative.")
    if value >= limit:
        raise MootError("invalid", "The number is too large.")


def _parse_number(value: object, _: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise _wrong_type(float, value)
    if isinstance(value, float) and not math.isfinite(value):
        raise MootError("invalid", f"{value} is not finite.")
    _check_range(value, _TOO_LARGE)
    return value


def _parse_boolean(value: object, _: Any) -> bool:
    if not isinstance(value, bool):
        raise _wrong_type(bool, value)
    return value


def _parse_choice(value: object, kind: Any) -> object:
    if value not in get_args(kind):
        raise MootError("invalid", f"Expected one of: {', '.join(filter(None, get_args(kind)))}.")
    return value


def _annotated_hook(kind: Any) -> Hook:
    """Return a hook that parses an `Annotated[T, check]`, and then runs the check."""
    inner, check = get_args(kind)
    structure = converter.get_structure_hook(inner)
    if not callable(check):  # a `Name` or the like, which says only how the value is shown
        return structure

    def hook(value: object, _: Any) -> object:
        result = structure(value, inner)
        check(result)
        return result

    return hook


def _register_container(
    applies: Callable[[Any], bool], expected: type, make_hook: Callable[[Any], Hook]
) -> None:
    """Register a factory of hooks that first check the type and length of a list or a dict."""
    accepted = (list, tuple) if expected is list else (expected,)

    def checked(build: Hook, value: Any, kind: Any) -> object:
        if type(value) not in accepted:
            raise _wrong_type(expected, value)
        if len(value) > LIST_ITEMS:
            raise too_large("It", LIST_ITEMS, "items")
        return build(value, kind)

    def factory(kind: Any) -> Hook:
        return partial(checked, make_hook(kind))

    converter.register_structure_hook_factory(applies, factory)


def _list_hook(kind: Any) -> Hook:
    item = get_args(kind)[0]
    structure = converter.get_structure_hook(item)
    return lambda values, _: tuple(structure(value, item) for value in values)


converter.register_structure_hook(str, _parse_text)
converter.register_structure_hook(int, _parse_whole_number)
converter.register_structure_hook(float, _parse_number)
converter.register_structure_hook(bool, _parse_boolean)
converter.register_structure_hook_func(lambda kind: get_origin(kind) is Literal, _parse_choice)
converter.register_structure_hook_factory(lambda k: get_origin(k) is Annotated, _annotated_hook)
_register_container(lambda kind: get_origin(kind) in (tuple, Sequence), list, _list_hook)
_register_container(lambda kind: get_origin(kind) is dict, dict, converter.gen_structure_mapping)
_register_container(attrs.has, dict, converter.gen_structure_attrs_fromdict)
# A list of names may be long, and needs no hook for each item.
converter.register_unstructure_hook_func(lambda k: k in (tuple[str, ...], Sequence[str]), list)


def parse(value: object, kind: type[T]) -> T:
    """Build a `kind` from outside data, or say which key is wrong and why."""
    try:
        return converter.structure(value, kind)
    except Exception as error:
        raise _explain(error, []) from None


def _explain(error: Exception, path: list[str]) -> MootError:
    """Turn cattrs' first error into one that names the key at fault."""
    match error:
        case cattrs.BaseValidationError():
            cause = cast(Exception, error.exceptions[0])
            for note in getattr(cause, "__notes__", ()):
                path = [*path, str(getattr(note, "name", None) or getattr(note, "index", ""))]
            return _explain(cause, path)
        case cattrs.ForbiddenExtraKeysError():
            path = [*path, min(map(str, error.extra_fields))[:80]]
            known = ", ".join(field.name for field in attrs.fields(error.cl)) or "none"
            error = MootError("invalid", f"Unknown key. The keys here are: {known}.")
        case KeyError():
            error = MootError("invalid", "It is required.")
        case UnicodeError():
            error = MootError("invalid", "The text has a lone surrogate.")
        case MootError():
            pass
        case _:
            error = MootError("invalid", str(error))
    key = ".".join(path)
    # "The body is empty." needs no "body: " in front. Any other wording just gets the prefix.
    says_which = error.message.lower().startswith((f"{key} ", f"the {key} ", f"a {key} "))
    return MootError(error.code, f"{key}: {error}" if key and not says_which else error.message)


def encode(value: object) -> bytes:
    """Encode a value as JSON, with any names in their stored form."""
    return orjson.dumps(converter.unstructure(value))


@lru_cache(maxsize=256)
def encoder_for(project: str) -> Callable[[object], bytes]:
    """Encode a result, with its names as someone in that project would write them."""
    writer = cattrs.Converter(omit_if_default=True, unstruct_collection_overrides={tuple: list})

    def for_messages(kind: type[Message]) -> Callable[[Message], object]:
        plain = writer.gen_unstructure_attrs_fromdict(kind)
        return lambda message: plain(seen_from(project, message))

    hooks: dict[object, Callable[[Any], object]] = {
        Name: lambda name: shown(name, project),
        StreamName: lambda stream: shown_stream(stream, project),
        MarkedText: lambda text: readable(text, project),
        tuple[str, ...]: list,
    }
    for kind, hook in hooks.items():
        writer.register_unstructure_hook_func(partial(eq, kind), hook)
    writer.register_unstructure_hook_factory(
        lambda kind: isinstance(kind, type) and issubclass(kind, Message), for_messages
    )
    return lambda value: orjson.dumps(writer.unstructure(value))


def load(value: object, kind: type[T]) -> T:
    """Build a `kind` from data that moot wrote."""
    return _lenient.structure(value, kind)
