"""The public surface, one fact to a line."""

import inspect
from pathlib import Path
from typing import Annotated, Literal, get_args, get_origin

import attrs

import moot.actors
import moot.cli
import moot.gateway
from moot.actors.api.methods import TABLE
from moot.actors.base.config import Config
from moot.actors.verbs import Verb
from moot.cli.commands.catalogue import all_commands
from moot.cli.output.exits import ExitCode

SNAPSHOT = Path(__file__).with_name("surface.txt")

# The commands whose JSON is more than the result of one method, in an order that works.
TRANSCRIPT = [
    "session new a",
    "session new b",
    "msg pub -t t --no-reply x",
    "msg send a x",
    "msg topics",
    "session list",
    "--as a msg request b x --no-wait",
    "room create r",
    "--as a room join r",
    "room context append r x",
    "room context history r",
    "--as a room leave r",
    "session kill b",
    "msg sub -t u --wait --from b",
    "session delete b",
    "msg inbox --wait --timeout 0",
    "config show",
    "daemon stop",
]


def surface(shell):
    return {*_commands(), *_methods(), *_python(), *_printed(shell), *_keys("config ", Config)}


def _commands():
    yield from (f"exit {name} {code}" for name, code in vars(ExitCode).items() if name.isupper())
    for name, command in all_commands().items():
        yield f"command {command.parser().usage}"
        for action in command.parser()._actions:
            value = "" if action.nargs == 0 else " VALUE" + " (required)" * action.required
            for flag in set(action.option_strings) - {
                "-h",
                "--help",
                "--json",
                "--brief",
                "--as",
                "--project",
            }:
                yield f"flag {name} {flag}{value}"
            yield from (f"choice {name} {action.dest} {choice}" for choice in action.choices or ())


def _methods():
    for name, kind in TABLE.items():
        yield f"method {name} by {kind.who}"
        yield from (f"method {name} by {role}" for role in kind.roles - {"operator", "session"})
        yield from _keys(f"param {name} ", kind)
        yield from _keys(f"result {name} ", kind.result)


def _keys(path, kind):
    if isinstance(kind, type) and attrs.has(kind):
        for field in attrs.fields(attrs.resolve_types(kind, include_extras=True)):
            yield f"{path}{field.name}" + " (always)" * (field.default is attrs.NOTHING)
            yield from _keys(f"{path}{field.name}.", field.type)
    elif get_origin(kind) is Literal:
        yield from (f"{path[:-1]} = {value}" for value in get_args(kind) if value)
    else:
        for inner in get_args(kind)[: 1 if get_origin(kind) is Annotated else None]:
            yield from _keys(path, inner)


def _python():
    for package in (moot.actors, moot.gateway, moot.cli):
        for name in package.__all__:
            value, path = getattr(package, name), f"python {package.__name__}.{name}"
            yield path
            if inspect.isfunction(value) or name == "Exit":
                yield from _parameters(path, value)
            if inspect.isclass(value) and name != "Runtime":
                yield from _members(path, value)


def _members(path, cls):
    for name in set(dir(cls)) - set(dir(Exception)):
        member = getattr(cls, name)
        if isinstance(member, Verb):
            yield f"{path}.{name} is {member._kind.method}"
            if cls is moot.actors.Handle:
                yield from _parameters(f"{path}.{name}", member._kind, only_positional=True)
        elif not name.startswith("_"):
            yield f"{path}.{name}"
            if inspect.isfunction(member):
                yield from _parameters(f"{path}.{name}", member)


def _parameters(path, function, only_positional=False):
    for index, parameter in enumerate(inspect.signature(function).parameters.values()):
        required = " (required)" * (parameter.default is parameter.empty)
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{path}({index}: {parameter.name}){required}"
        elif not only_positional:
            yield f"{path}({parameter.name}=){required}"


def _printed(shell):
    for line in TRANSCRIPT:
        result = shell(*line.split(), code=None)
        for key in result.lines[-1] if result.out else result.error:
            yield f"printed {line}: exit {result.code}, {key}"
