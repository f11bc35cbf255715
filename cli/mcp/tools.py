"""The commands as MCP tools: their schemas, and the conversion of their JSON arguments."""

from collections.abc import Mapping
from typing import cast

from ...actors.base.text import one_line
from ...storage.errors import MootError
from ..output.printer import Json
from ..parser.arguments import Args, Argument, duration, positive_number, usage_error, whole_number
from ..parser.command import Command
from ..parser.context import without_nones

# A client that has given up on a call drops its result. The shortest such timeout is a minute.
LONGEST_WAIT_SECONDS = 50

# The server runs outside the agent's sandbox, so it reads no file and sets no variable for it.
# Nor does it run a command of the model's choice, or move or push a branch that the model names.
_WITHHELD = {
    *("acp", "file", "env", "follow", "raw", "brief", "as", "project", "wake"),
    *("check", "setup", "allow", "check_timeout", "branch", "remote"),
}
# Tools accept these, but the schemas leave them out, because a model has no use for them.
_UNLISTED = {"key", "meta", "title", "pid", "notifier"}
# These need no description in a schema.
_SELF_EVIDENT = {"body", "text", "task", "json"}
_PYTHON_TYPES = {"string": str, "integer": int, "boolean": bool}

# MCP's cautious defaults, which a command's own hints override.
_DEFAULT_HINTS = {
    "readOnlyHint": False,
    "destructiveHint": True,
    "idempotentHint": False,
    "openWorldHint": True,
}


def _has_json_type(argument: Argument, value: object) -> bool:
    if not argument.is_list:
        return type(value) is _PYTHON_TYPES[_json_type(argument)]
    kinds = set(map(type, cast(list[object], value))) if isinstance(value, list) else None
    return kinds == {_PYTHON_TYPES[_json_type(argument)]}


def _json_type(argument: Argument) -> str:
    """Return the JSON type of an argument's value, or of each item if it takes a list."""
    if argument.is_switch:
        return "boolean"
    return "integer" if argument.convert in (whole_number, positive_number) else "string"


def _argument_schema(argument: Argument) -> Json:
    schema: Json = {"type": _json_type(argument)}
    if argument.is_list:
        schema = {"type": "array", "items": schema}
    if argument.choices:
        schema["enum"] = list(argument.choices)
    help = "such as 20s" if argument.name == "timeout" else argument.help
    if argument.name in _SELF_EVIDENT or help == ", ".join(argument.choices):
        return schema
    return schema | {"description": help}


def _whole_floats_to_int(value: object) -> object:
    """Convert a number such as 5.0, which JSON Schema counts as an integer."""
    if isinstance(value, list):
        return list(map(_whole_floats_to_int, cast(list[object], value)))
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _parse_value(argument: Argument, value: object) -> object:
    """Check a JSON value against its argument, and convert it as the command line would."""
    value = _whole_floats_to_int(value)
    if argument.convert is duration and type(value) in (int, float):
        value = str(value)
    if not _has_json_type(argument, value):
        json_type = _json_type(argument)
        expected = f"list of one or more {json_type}s" if argument.is_list else json_type
        raise usage_error(f"{argument.name}: Expected a JSON {expected}.")
    if argument.choices and value not in argument.choices:
        raise usage_error(f"{argument.name}: Expected one of: {', '.join(argument.choices)}.")
    try:
        return value if argument.is_switch or argument.is_list else argument.convert(str(value))
    except MootError as error:
        raise usage_error(f"{argument.name}: {error}") from None


class Tool:
    """A command as an MCP tool."""

    def __init__(self, command: Command) -> None:
        self.command = command
        self.name = command.name.replace(" ", "_").replace("-", "_")
        self.description = command.summary
        self.annotations = _DEFAULT_HINTS | (command.tool or {})
        self._offered = {a.name: a for a in command.arguments if a.name not in _WITHHELD}
        self._required = [name for name, a in self._offered.items() if a.is_required]

    @property
    def schema(self) -> Json:
        """The input schema. Every tool takes `json`, but lists it only if its result may be cut."""
        may_be_cut = self.annotations["readOnlyHint"] or "timeout" in self._offered
        unlisted = _UNLISTED if may_be_cut else {*_UNLISTED, "json"}
        listed = {n: _argument_schema(a) for n, a in self._offered.items() if n not in unlisted}
        required = {"required": self._required} if self._required else {}
        return {"type": "object", "properties": listed, **required}

    def parse(self, arguments: Json) -> Args:
        """Check a tool call's arguments, and return them as `Args`, with any timeout capped."""
        given = without_nones(arguments)
        if unknown := given.keys() - self._offered.keys():
            name, known = one_line(min(unknown), 80), ", ".join(self._offered) or "none"
            raise usage_error(f"{self.name} has no argument {name}. It has: {known}.")
        if missing := [name for name in self._required if name not in given]:
            raise usage_error(f"{self.name} needs: {', '.join(missing)}.")
        values = {a.dest: _parse_value(a, given[n]) for n, a in self._offered.items() if n in given}
        args = self.command.args_with(values)
        if "timeout" in self._offered:
            wanted = LONGEST_WAIT_SECONDS if args.timeout is None else args.timeout
            args.timeout = min(wanted, LONGEST_WAIT_SECONDS)
        if self.name == "msg_send" and (args.parent or args.children) and args.target is None:
            args.target, args.body = args.body, None  # A command line would put the body first.
        return args


def all_tools(commands: Mapping[str, Command]) -> dict[str, Tool]:
    tools = [Tool(command) for _, command in sorted(commands.items()) if command.tool]
    return {tool.name: tool for tool in tools}
