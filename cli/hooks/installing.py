"""Installing, removing and checking moot's hooks and rules in an agent's settings."""

import os
import re
import shutil
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from ...actors.adapters import agents_with_hooks, full_adapter
from ...actors.adapters.base.adapter import Adapter
from ...actors.adapters.base.settings import Problem, has_bom, read_text, write_if_changed
from ...storage.errors import MootError
from .allowed_commands import MESSAGING_COMMANDS
from .settings_editor import Settings


class Installation(NamedTuple):
    """The state of moot's hooks in one file. `problem` and `remedy` are empty if all is well."""

    agent: str
    path: str
    installed: bool
    problem: str = ""
    remedy: str = ""

    @property
    def works(self) -> bool:
        return self.installed and not self.problem


def install(agent: str, *, user: bool) -> bool:
    """Add moot's hooks and rules, and return whether anything changed."""
    adapter = full_adapter(agent)
    with _explaining_errors(adapter, path := adapter.settings_path(user=user)):
        changed = write_if_changed(path, Settings(adapter, read_text(path), user=user).add_moot())
    if adapter.rules_file:
        with _explaining_errors(adapter, path := adapter.rules_path(user=user)):
            changed |= write_if_changed(path, _with_rules(adapter, read_text(path) or ""))
    return changed


def remove(agent: str, *, user: bool) -> bool:
    """Take out what `install` has added, and return whether anything changed."""
    adapter = full_adapter(agent)
    folder = adapter.folder(user=user)
    with _explaining_errors(adapter, path := adapter.settings_path(user=user)):
        settings = Settings(adapter, read_text(path), user=user)
        if changed := bool(settings.our_hooks):
            _write_or_delete(path, settings.remove_moot(), folder, empty="{}\n")
    if adapter.rules_file:
        with _explaining_errors(adapter, path := adapter.rules_path(user=user)):
            rules = read_text(path) or ""
            if (left := _without_rules(adapter, rules)) != rules:
                _write_or_delete(path, left or None, folder, empty="")
                changed = True
    return changed


def installations() -> Iterator[Installation]:
    """Inspect each agent's settings, for the project in the current folder and for the user."""
    return (inspect(agent, user=user) for agent in agents_with_hooks() for user in (False, True))


def inspect(agent: str, *, user: bool) -> Installation:
    """Return whether moot's hooks are installed, and why they would not run."""
    adapter = full_adapter(agent)
    path, text = adapter.settings_path(user=user), ""
    try:
        text = read_text(path) or ""
        settings = Settings(adapter, text, user=user)
        rules = (adapter.rules_file and read_text(adapter.rules_path(user=user))) or ""
    except (OSError, ValueError, RecursionError) as error:
        problem = f"Cannot read {path}: {error}."
        return Installation(agent, path, "moot hook" in text, problem, "Mend the file.")
    if not settings.our_hooks:
        return Installation(agent, path, False)
    if settings.add_moot() != text or _with_rules(adapter, rules) != rules:
        problem = f"Some of moot's entries in {path} are missing or changed."
        remedy = f"Run `moot hooks install {agent}{' --user' if user else ''}`."
        return Installation(agent, path, True, problem, remedy)
    problem, remedy = next(_find_problems(adapter, settings, user=user), ("", ""))
    return Installation(agent, path, True, problem, remedy)


def _find_problems(adapter: Adapter, settings: Settings, *, user: bool) -> Iterator[Problem]:
    """Yield the reasons why hooks that are installed whole would still not run."""
    path = adapter.settings_path(user=user)
    if not shutil.which("moot"):
        yield Problem("The hooks run `moot`, which is not on PATH.", "Add its folder to PATH.")
    if has_bom(path) and not adapter.reads_byte_order_mark:
        problem = f"{path} starts with a byte-order mark, which {adapter.name} cannot read."
        yield Problem(problem, "Save it as UTF-8 without one.")
    yield from adapter.hook_switches()
    yield from adapter.trust_problems(settings.value["hooks"], user=user)


def _with_rules(adapter: Adapter, text: str) -> str:
    """Add moot's rules to a file of rules, in its own line ends, unless it has all their lines."""
    ours = "".join(adapter.rules(MESSAGING_COMMANDS))
    if {*ours.splitlines()} <= {*text.splitlines()}:
        return text
    line_end = "\r\n" if "\r\n" in text else "\n"
    theirs = _without_rules(adapter, text)
    if theirs and not theirs.endswith("\n"):
        theirs += line_end
    return theirs + ours.replace("\n", line_end)


def _without_rules(adapter: Adapter, text: str) -> str:
    """Take moot's rules out of a file of rules. One that the user has changed stays.

    A rule that lists commands may have fewer of them, as it did in an older release.
    """
    entry = f'  "(?:{"|".join(MESSAGING_COMMANDS)})",?'
    entries = rf"{entry}(?:\r?\n{entry})*"
    for rule in adapter.rules(MESSAGING_COMMANDS):
        parts = re.split(f"\n{entries}\n", rule)
        escaped = (r"\r?\n".join(map(re.escape, part.splitlines())) for part in parts)
        lines = rf"\r?\n{entries}\r?\n".join(escaped)
        text = re.sub(rf"(?m)^{lines}(?:\r?\n|\Z)", "", text)
    return text


def _write_or_delete(path: str, text: str | None, top: str, *, empty: str) -> None:
    """Write what is left of a file. With None, delete it and its empty folders up to `top`.

    A link is never deleted, and gets the text `empty` instead.
    """
    if text is not None or os.path.islink(path):
        write_if_changed(path, empty if text is None else text)
        return
    os.remove(path)
    with suppress(OSError):
        while (path := os.path.dirname(path)).startswith(top):
            os.rmdir(path)


@contextmanager
def _explaining_errors(adapter: Adapter, path: str) -> Generator[None]:
    """Turn a failure to parse or change a file into a `bad-settings` error."""
    try:
        yield
    except (ValueError, RecursionError) as error:
        hint = "" if adapter.allows_comments else f" {adapter.title} allows no comments in JSON."
        raise MootError(
            "bad-settings",
            f"{path} was left untouched, because moot cannot parse it: {error}. "
            f"Mend it, save it as UTF-8, and try again.{hint}",
        ) from None
    except OSError as error:
        raise MootError("bad-settings", f"Cannot change {path}: {error}.") from None
