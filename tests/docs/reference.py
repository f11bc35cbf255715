"""Write every generated file: `python -m tests.docs.reference`.

This module makes docs/methods.md from the table of methods, and the state diagram in
docs/architecture.md. `command_reference.py` makes the rest.
"""

import inspect
import json
import re
from collections.abc import Sequence
from itertools import groupby, permutations
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import attrs

from moot.actors.api.methods import TABLE
from moot.actors.api.methods.base import Keyed, Wait
from moot.actors.handles.verbs import Verb, Verbs
from moot.actors.sessions.lifecycle import TRANSITIONS
from moot.storage.records import State

from . import command_reference
from .pages import DOCS, page

OPENING = """\
# Methods

Every method of [the protocol](protocol.md), with its verb on [the Python handle](embedding.md).
`python -m tests.docs.reference` writes this page from the code.

A parameter without a default is required. A method that *writes* takes a `key`, which makes a retry
safe. One that *waits* takes a `timeout` in seconds, and holds up no other call. A key marked `?` is
left out of a result when it is empty, false or zero.
A named token may call only the methods that name its [role](access.md#roles).
"""

SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", Any: "any"}
CALLERS = {"anyone": "", "session": "sessions only", "operator": "operator only"}


class Reference:
    def __init__(self):
        self.records = {}
        self.verbs = {v._kind: name for name, v in vars(Verbs).items() if isinstance(v, Verb)}

    def text(self):
        parts = [OPENING]
        for family, names in groupby(sorted(TABLE), lambda name: name.partition(".")[0]):
            parts += [f"## {family}\n", *(self.method(TABLE[name]) for name in names)]
        written = {}
        while unwritten := self.records.keys() - written.keys():
            written |= {name: self.record(self.records[name]) for name in sorted(unwritten)}
        return "\n".join([*parts, "## Records\n", *(written[name] for name in sorted(written))])

    def method(self, kind):
        traits = [
            f"returns {self.type_of(kind.result)}",
            "writes" if issubclass(kind, Keyed) else "",
            "waits" if issubclass(kind, Wait) else "",
            CALLERS.get(kind.who, f"the role {kind.who} only"),
            also_for(kind),
            f"in Python `{self.verbs[kind]}`" if kind in self.verbs else "",
        ]
        summary = "; ".join(filter(None, traits))
        lines = [f"### `{kind.method}`", "", description(kind), "", f"R{summary[1:]}.", ""]
        fields = sorted(attrs.fields(kind), key=lambda field: field.kw_only)
        if rows := [self.parameter(f) for f in fields if f.name not in ("key", "timeout")]:
            lines += ["| Parameter | Type | Default |", "|---|---|---|", *rows, ""]
        return "\n".join(lines)

    def parameter(self, field):
        default = field.default
        if isinstance(default, attrs.Factory):
            default = default.factory()
        shown = "" if default is attrs.NOTHING else f"`{json.dumps(default)}`"
        return f"| `{field.name}` | {self.type_of(field.type)} | {shown} |"

    def record(self, kind):
        keys = [
            f"- `{field.name}`{'' if field.default is attrs.NOTHING else '?'}: "
            f"{self.type_of(field.type)}"
            for field in attrs.fields(attrs.resolve_types(kind))
        ]
        paragraphs = [f"### {kind.__name__}", description(kind), "\n".join(keys)]
        return "\n\n".join(filter(None, paragraphs)) + "\n"

    def type_of(self, kind):
        origin, arguments = get_origin(kind), get_args(kind)
        if origin is Annotated:
            return self.type_of(arguments[0])
        if origin is Literal:
            return ", ".join(f'`"{choice}"`' for choice in arguments)
        if origin in (Union, UnionType):
            return " or ".join(self.type_of(one) for one in arguments if one is not NoneType)
        if origin in (tuple, Sequence):
            return f"array of {self.type_of(arguments[0])}"
        if origin is dict:
            return f"object of {self.type_of(arguments[1])}"
        if attrs.has(kind):
            assert self.records.setdefault(kind.__name__, kind) is kind, f"two of {kind.__name__}"
            return f"[{kind.__name__}](#{kind.__name__.lower()})"
        return SCALARS[kind]


def also_for(kind):
    roles = sorted(kind.roles - {"operator", "session", kind.who})
    return f"also for {', '.join(f'`{role}`' for role in roles)}" if roles else ""


def description(kind):
    return inspect.cleandoc(kind.__doc__ or "")


def with_state_diagram(text):
    """Return the architecture page with its diagram drawn from the life cycle table."""
    states = get_args(State)
    lines = [f"    {state.replace('-', '_')}: {state}" for state in states]
    for source, target in permutations(states, 2):
        names = [
            name for name, (old, new) in TRANSITIONS.items() if source in old and new == target
        ]
        if names:
            arrow = " --> ".join(state.replace("-", "_") for state in (source, target))
            lines.append(f"    {arrow}: {', '.join(names)}")
    diagram = "\n".join(["```mermaid", "stateDiagram-v2", *lines, "```"])
    return re.sub(r"(?s)```mermaid\n.*?```", diagram, text)


def generated_files():
    """Return the text that each generated file should have, by its path."""
    return {
        DOCS / "methods.md": Reference().text(),
        DOCS / "architecture.md": with_state_diagram(page("architecture.md")),
        **command_reference.generated_files(),
    }


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text, encoding="utf-8")
