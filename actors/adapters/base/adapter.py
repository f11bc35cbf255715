"""The second half of the adapter protocol: how moot starts an agent, and sets up its hooks."""

import json
import os
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, cast

from . import Environment, Json, LightAdapter
from .acp import AcpDialect
from .hook_commands import HOOK_TIMEOUT_SECONDS, Hooks, hook_command, no_mail_check, waiting_hook
from .output import OutputParser
from .permissions import Grant
from .settings import Additions, Problem, blank_comments, read_text


class Grammar(NamedTuple):
    """An agent CLI's flags, as words with spaces between. Any other flag takes one value."""

    switches: str = ""  # These take no value.
    lists: str = ""  # These take every word up to the next flag.
    openers: str = ""  # These give the first prompt or choose the conversation.
    other_uses: str = ""  # With one of these flags or subcommands, there is no conversation.
    leading: str = ""  # These have to come before any subcommand.


class RunSetup(NamedTuple):
    """What an adapter needs to give one run moot's hooks."""

    folder: str  # Runs share this folder of moot's, for files that the flags name.
    env: Environment
    allowed_commands: Sequence[str]
    has_pager: bool
    has_approvals: bool


class Invocation(NamedTuple):
    """The command of a headless run, what it gets on stdin, and any variables that it needs."""

    command: list[str]
    stdin: str
    env: Environment


class Adapter(LightAdapter):
    """All that moot knows of one agent CLI. Only `command` has no useful default."""

    # The built-in profile. `Profile` explains these.

    command: tuple[str, ...] = ()
    resume: tuple[str, ...] = ()
    interactive: tuple[str, ...] = ()
    interactive_resume: tuple[str, ...] = ()
    conversation_pattern = ""
    lost_pattern = ""
    heartbeat_pattern = ""
    protocol: Literal["plain", "acp"] = "plain"

    least_version = "0.0.0"  # The first version that has all that moot relies on.
    title = "This agent"  # Its name in a sentence.

    # Headless runs.

    output_parser = OutputParser
    acp = AcpDialect  # How the agent speaks ACP, if its name there has this adapter's name in it.
    reports_cost = True  # Whether its output gives a cost in dollars, and not only tokens.
    cost_limit_flag = ""  # The flag, if any, that ends a headless run at a cost in dollars.
    headless_subcommand = ""  # The subcommand, if any, after which a headless run's flags go.
    # A pattern for what the agent acts on in a prompt, such as a mention of a file or a skill.
    # A `/command` or `!command` counts only at the very start, where moot's own words stand.
    prompt_syntax = ""
    # These variables make it ignore that syntax, even if a script starts it.
    verbatim_variables: Environment = {}

    def run_flags(self, grant: Grant, model: str, command: Sequence[str], folder: str) -> list[str]:
        """Return the flags that give a headless run its permissions and its model.

        A mode that `command` already chooses is left as it is. Any file goes in `folder`.
        """
        return [f"--model={model}"] if model else []

    def worktree_variables(self, grant: Grant, env: Environment) -> Environment:
        """Return the variables that the agent needs to work in a new worktree."""
        return {}

    def pass_page(self, page: str, command: list[str], env: Environment) -> Invocation:
        """Return how to give a headless run its Page so that none of it acts as `prompt_syntax`.

        That must not depend on a hook, since the user may have switched hooks off.
        """
        return Invocation(command, page, self.variables_against(page))

    def variables_against(self, page: str) -> Environment:
        """Return `verbatim_variables` if the Page has any of the agent's syntax in it."""
        return self.verbatim_variables if re.search(self.prompt_syntax, page) else {}

    def first_argument(self, command: Sequence[str]) -> int:
        """Return the index after the CLI's name, or 0 if a shell or a script starts the CLI."""
        names = [os.path.basename(word) for word in command]
        return names.index(self.name) + 1 if self.name in names else 0

    def explain_sandbox(self, command: str, *, is_allowed: bool, takes_a_file: bool) -> str:
        """Return advice for a moot command that the agent's sandbox has kept from connecting."""
        return ""

    # Runs in a terminal.

    grammar = Grammar()
    # A pattern for a flag and its value, with a space between, that switches hooks off.
    hook_disabling_flags = ""
    # Whether it sends a prompt without the resumed conversation until its first hook has fired.
    is_ready_when_awaiting = False
    # Whether it fires its first hook only when the first prompt is sent.
    is_silent_until_prompted = False
    # The characters with which its editor may begin.
    editor_marks = "❯›>*!"  # noqa: RUF001
    # The text in its empty editor, unless that is drawn dim.
    editor_placeholder = ""
    # If it parks the cursor below all that it draws, the most rows between that and the editor.
    editor_footer_rows: int | None = None

    def flags_beside(self, own_flags: set[str]) -> list[str]:
        """Return the words that moot adds to a terminal command with these flags of the user's."""
        return [flag for flag in self.interactive[1:] if flag not in own_flags]

    def switches_hooks_off(self, flag: str, value: str) -> bool:
        pattern = self.hook_disabling_flags
        return bool(pattern and re.match(pattern, f"{flag} {value}", re.DOTALL))

    # Hooks for one run.

    @property
    def hook_words(self) -> tuple[str, ...]:
        """The words that stand for `hook_flags` in a command, the documented one first."""
        return (f"{{hooks:{self.name}}}",)

    def hook_flags(self, word: str, run: RunSetup) -> list[str]:
        """Return the flags that give a run `hooks()` and the allowed commands.

        It may write files for that, but none in the project.
        """
        return []

    def hooks(self, *, pager: bool = False, approvals: bool = False, guard: str = "") -> Hooks:
        """Return moot's hooks as the agent's settings store them. `guard` precedes each command."""
        hooks: Hooks = {}
        for event, moment in self.events.items():
            command = guard + hook_command(self.name)
            if moment == "tool-done":
                home, pid = f"{self.unhidden_prefix}MOOT_HOME", self.pid_variable or "PPID"
                command = no_mail_check(f"${home}", f"${pid}") + command
            hook = {"type": "command", "command": command, **self.hook_options(event)}
            group: Json = {"hooks": [hook]}
            if approvals and event == self.approval_event:
                group["hooks"].append(waiting_hook(self.name, "--approvals"))
            if moment == "delegates":
                group["matcher"] = self.subagent_tool
            hooks[event] = [group]
        return hooks

    def hook_options(self, event: str) -> Json:
        """Return the further keys of an event's hook."""
        return {"timeout": HOOK_TIMEOUT_SECONDS}

    # Settings, for `moot hooks install` and `moot doctor`. Files are relative to `folder()`.

    settings_file = "settings.json"
    rules_file = ""  # The file that allows moot's commands, if the settings cannot.
    allows_comments = False
    reads_byte_order_mark = False
    # Whether removing a hook would make the agent distrust the hooks after it.
    trusts_hooks_by_position = False

    def folder(self, *, user: bool) -> str:
        """Return the folder of the user's settings, or of this project's."""
        return self.users_folder(os.environ) if user else os.path.abspath(f".{self.name}")

    def settings_path(self, *, user: bool) -> str:
        return os.path.join(self.folder(user=user), self.settings_file)

    def rules_path(self, *, user: bool) -> str:
        return os.path.join(self.folder(user=user), self.rules_file)

    def additions(self, allowed_commands: Sequence[str], *, user: bool) -> Additions:
        """Return what `moot hooks install` adds to the settings."""
        return {("hooks", event): groups for event, groups in self.hooks(pager=True).items()}

    def rules(self, allowed_commands: Sequence[str]) -> list[str]:
        """Return the rules for `rules_file`. Each is one or more whole lines."""
        return []

    def hook_switches(self) -> Iterator[Problem]:
        """Yield each setting or variable that makes the agent skip all of moot's hooks here."""
        yield from ()

    def trust_problems(self, hooks: Hooks, *, user: bool) -> Iterator[Problem]:
        """Yield each lack of trust that makes the agent skip the installed `hooks`.

        Only a folder that the user has refused counts, since agents ask about a new one.
        """
        yield from ()

    def read_settings(self, path: str) -> Mapping[str, Any]:
        """Parse a file of the agent's. A missing one is empty, and a bad one a `ValueError`."""
        text = read_text(path) or ""
        if path.endswith(".toml"):
            return tomllib.loads(text)
        uncommented = blank_comments(text) if self.allows_comments else text
        if not isinstance(value := json.loads(uncommented if text.strip() else "{}"), dict):
            raise ValueError("it is not a JSON object")
        return cast(Json, value)

    def read_setting(self, path: str, *keys: str) -> Any:
        """Return a nested value, or None if it is not set or the file cannot be read."""
        try:
            value: Any = self.read_settings(path)
            for key in keys:
                value = value[key]
        except (OSError, ValueError, LookupError, TypeError, RecursionError):
            return None
        return value

    def find_switch(self, files: Sequence[str], *names: str, off: bool) -> Iterator[Problem]:
        """Yield a problem if the first file that sets one of the dotted names sets it to `off`."""
        for path in files:
            for name in names:
                if (value := self.read_setting(path, *name.split("."))) is off:
                    setting = f"{name} = {str(off).lower()} in {path}"
                    problem = f"{setting} makes {self.name} skip moot's hooks."
                    yield Problem(problem, "Remove that setting.")
                if value is not None:
                    return

    def untrusted_folder(self, source: str) -> Problem:
        reason = f"because {source} says not to trust this folder"
        return Problem(f"{self.name} skips moot's hooks here, {reason}.", "Trust the folder.")
