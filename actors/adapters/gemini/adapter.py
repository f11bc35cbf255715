"""Gemini CLI: its command line, its settings and its output."""

import json
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ...base.toml import as_toml
from ...base.version import VERSION
from ..base import Environment, Json
from ..base.acp import MCP_SERVER, AcpDialect, file_contains
from ..base.adapter import Adapter, Grammar, Invocation, RunSetup
from ..base.failures import ReportedFailure, classify
from ..base.hook_commands import HOOK_TIMEOUT_SECONDS, Hooks
from ..base.last_lines import without_middle
from ..base.output import OutputParser, Step, tokens, tool_step
from ..base.permissions import Grant, has_flag
from ..base.settings import Additions, Problem, system_folder, write_if_changed, write_json_files
from . import LightGemini

_HOOK_NAME = "moot"
_EXTENSION = "moot-runs"
_TRUST_VARIABLE = "GEMINI_CLI_TRUST_WORKSPACE"
_LABEL_OF_EXIT_CODE = {41: "authentication-failed", 53: "turn-limit"}
_EDIT_TOOLS = ("replace", "write_file")
_REFUSAL = "policy_violation|tool_not_registered|.* Path not in workspace"
_RULE = """\
[[rule]]
toolName = "run_shell_command"
{} = {}
decision = "allow"
priority = 1  # any rule of the user's goes first
"""
_PAGE_COMMAND = "moot-page"
_PAGE_COMMAND_FILE = """\
description = "Used by moot to pass mail on as plain text"
prompt = "Mail has arrived."
"""


class GeminiOutput(OutputParser):
    """The parser of a headless Gemini CLI run's output."""

    routine_events = ("init", "result")
    last_error_pattern = r"An unexpected critical error occurred: .*(fetch failed|\(Status: \d+\))"
    streaming_pattern = r"(-o|--output-format)[ =]stream-json"
    stdout_refusal_pattern = r' {4}"models": \{\},$'  # The statistics of `--output-format json`.
    stderr_refusal_pattern = r"(\[WARNING\] )?Agent execution (blocked|stopped)"

    def __init__(self, *, is_json: bool) -> None:
        super().__init__(is_json=is_json)
        self._open_calls: dict[str, Json] = {}
        self._last_error = ""
        self._is_in_a_reply = False

    def read_outcome(self, event: Json) -> None:
        was_in_a_reply, self._is_in_a_reply = self._is_in_a_reply, event.get("role") == "assistant"
        self.has_answered |= self._is_in_a_reply or event["type"] == "tool_use"
        if self._is_in_a_reply:  # A reply comes in pieces.
            earlier = self.final_text if was_in_a_reply else ""
            self.final_text = without_middle(earlier + event["content"])
        elif event["type"] == "error" and event["severity"] == "error":
            self._last_error = str(event["message"])
        elif event["type"] == "result" and event["status"] == "error":
            if "error" not in event:  # The reply was empty, cut off or filtered. It even exits 0.
                self.failure = classify(self._last_error)
            elif event["error"]["message"].startswith("[API Error: "):
                self.failure = classify(event["error"]["message"])
            else:
                self.crash_report = event["error"]["message"]

    def find_failure(self, returncode: int) -> ReportedFailure | None:
        if label := _LABEL_OF_EXIT_CODE.get(returncode):
            on_stderr = self._stderr.last if label == "turn-limit" else self._stderr.ending()
            report = self.failure.report if self.failure else self.crash_report
            return ReportedFailure(label, report or on_stderr)
        if self.failure:  # It exits with the HTTP status, of which only the low byte arrives.
            return classify(self.failure.report, status=returncode + 256)
        return super().find_failure(returncode)

    def read_usage(self, event: Json) -> None:
        if event["type"] == "result":
            stats = event["stats"]
            output = stats["total_tokens"] - stats["input_tokens"]  # Its own omits the thoughts.
            self.usage = tokens(stats["input_tokens"], output, stats["cached"])

    def read_tool_calls(self, event: Json) -> None:
        if event["type"] == "tool_use":
            self._open_calls[event["tool_id"]] = event
        elif event["type"] == "tool_result":
            call = self._open_calls.pop(event["tool_id"])
            tool, arguments = call["tool_name"], call["parameters"]
            if event["status"] == "success":
                self.calls.has_edited |= tool in _EDIT_TOOLS
            elif not re.match(_REFUSAL, "{type} {message}".format(**event["error"])):
                pass
            elif tool in _EDIT_TOOLS:
                self.calls.refuse_edit(str(arguments.get("file_path", "")))
            elif tool == "run_shell_command":
                self.calls.refuse_command(str(arguments["command"]))
            else:
                self.calls.refuse_tool(str(tool))

    @staticmethod
    def read_steps(event: Json) -> list[Step] | None:
        match event["type"]:
            case "init":
                return []
            case "message":
                return [] if event["role"] == "user" else [("streamed", event["content"])]
            case "tool_use":
                return [tool_step(event["tool_name"], event["parameters"])]
            case "tool_result" | "result" if event.get("error"):
                return [("failed", event["error"]["message"])]
            case "tool_result" | "result":
                return [("got", event.get("output", ""))]
            case "error":
                return [("failed", event["message"])]
            case _:
                return None


class GeminiAcp(AcpDialect):
    """Gemini CLI's dialect of ACP."""

    lost_pattern = r"Invalid session identifier|No previous sessions"

    def shows_an_answer(self, *, has_used_tokens: bool) -> bool:
        # It drops a prompt whose reply was empty or broke off. The latter has no tokens.
        return self.has_called_a_tool or (self.has_text and has_used_tokens)

    @staticmethod
    def may_use_api_key(env: Environment, users_folder: str) -> bool:
        settings = os.path.join(users_folder, "settings.json")
        return bool(env.get("GEMINI_API_KEY")) and not file_contains(settings, b'"selectedType"')

    @staticmethod
    def calls_one_of(tools: Collection[str], call: Json) -> bool:
        names = {f"mcp_{MCP_SERVER}_{tool}" for tool in tools}
        return call.get("kind") == "other" and call["toolCallId"].partition("__")[0] in names

    @staticmethod
    def command_outside_input(call: Json) -> str:
        is_a_command = call["toolCallId"].startswith("run_shell_command__")
        return str(call.get("title", "")) if is_a_command else ""


class Gemini(LightGemini, Adapter):
    """The adapter for Gemini CLI."""

    title = "Gemini CLI"
    least_version = "0.39.0"  # It starts every subagent through one tool, which a hook can watch.
    interactive = ("gemini", "{hooks:gemini}")
    interactive_resume = (*interactive, "--resume", "{conversation}")
    command = (*interactive, "--output-format", "stream-json")
    resume = (*command, "--resume", "{conversation}")
    conversation_pattern = r'^\{"type":"init",.*?"session_id":"([\w-]+)"'
    lost_pattern = r"^Error resuming session: (Invalid session identifier|No previous sessions)"
    # A retry is followed by the error's stack trace and its status.
    heartbeat_pattern = r"^(Attempt \d+ failed|    at |  status: \d+$|\}$)"

    output_parser = GeminiOutput
    acp = GeminiAcp
    reports_cost = False
    prompt_syntax = r"@"
    grammar = Grammar(
        switches="""--accept-raw-output-risk -d --debug --raw-output -s --sandbox --screen-reader
            --skip-trust -y --yolo""",
        openers="-i --prompt-interactive -r --resume --session-file --session-id",
        other_uses="""-p --prompt -h --help -v --version --acp --experimental-acp --delete-session
            -l --list-extensions --list-models --list-sessions extension extensions gemma hook
            hooks mcp models skill skills""",
    )
    hook_disabling_flags = r"(-s|--sandbox) (?!false)"
    is_ready_when_awaiting = True
    editor_marks = ">*!"
    editor_placeholder = "Type your message or @path/to/file"
    editor_footer_rows = 3  # It parks the cursor while its window is not in focus.
    rules_file = "policies/moot.toml"
    allows_comments = True

    def run_flags(self, grant: Grant, model: str, command: Sequence[str], folder: str) -> list[str]:
        flags = super().run_flags(grant, model, command, folder)
        if grant.worktree:
            flags.append(f"--include-directories={grant.worktree}")
            if not has_flag(command, "--approval-mode", "--yolo", "-y"):
                flags.append("--approval-mode=auto_edit")
        rules = [
            _RULE.format("commandRegex", _exact_pattern(each)) for each in grant.exact_commands
        ]
        rules += [_RULE.format("commandPrefix", as_toml(words)) for words in grant.allow]
        # Any `--policy` hides the user's own policies, and only `hook_flags` names those again.
        if rules and "{hooks:gemini}" in command:
            write_if_changed(policy := os.path.join(folder, "policy.toml"), "\n".join(rules))
            flags.append(f"--policy={policy}")
        return flags

    def worktree_variables(self, grant: Grant, env: Environment) -> Environment:
        """Have Gemini trust a worktree if the user trusts its checkout. It runs in no other."""
        is_trusted = grant.checkout and self._is_listed_as_trusted(grant.checkout, env)
        return {_TRUST_VARIABLE: "true"} if is_trusted else {}

    def pass_page(self, page: str, command: list[str], env: Environment) -> Invocation:
        """Put the Page after a custom command, since Gemini leaves what follows one untouched."""
        if not (re.search(self.prompt_syntax, page) and self.first_argument(command)):
            return Invocation(command, page.replace("@", r"\@"), {})
        path = os.path.join(self.users_folder(env), "commands", f"{_PAGE_COMMAND}.toml")
        write_if_changed(path, _PAGE_COMMAND_FILE)
        return Invocation(command, f"/{_PAGE_COMMAND}\n{page}", {})

    def flags_beside(self, own_flags: set[str]) -> list[str]:
        chooses_extensions = bool(own_flags & {"-e", "--extensions"})
        return super().flags_beside(own_flags) + [f"--extensions={_EXTENSION}"] * chooses_extensions

    def hook_flags(self, word: str, run: RunSetup) -> list[str]:
        """Return the policy flags. The hooks go in an extension that does nothing outside a run."""
        hooks = self.hooks(guard='test -n "$MOOT_SESSION_ID$GEMINI_CLI_MOOT_HOME" && ')
        manifest = {"name": _EXTENSION, "version": VERSION}
        write_json_files(
            os.path.join(self.users_folder(run.env), "extensions", _EXTENSION),
            {"hooks/hooks.json": {"hooks": hooks}, "gemini-extension.json": manifest},
        )
        policy = os.path.join(run.folder, "gemini.toml")
        write_if_changed(policy, "".join(self.rules(run.allowed_commands)))
        try:
            paths = dict.fromkeys([policy, *self._own_policies(run.env)])
        except ValueError:
            return []  # Asking about moot's commands is better than losing the user's rules.
        return [f"--policy={path}" for path in paths]

    def _own_policies(self, env: Environment) -> Iterator[str]:
        """Yield the user's and the project's policies, which any `--policy` flag would hide."""
        folder, cwd = self.users_folder(env), env["PWD"]
        users = self.read_settings(os.path.join(folder, self.settings_file))
        yield from users.get("policyPaths") or [os.path.join(folder, "policies")]
        is_trusted, _ = self._trust_override(env)
        if is_trusted is None:
            is_trusted = self._is_listed_as_trusted(os.path.realpath(cwd), env)
        if is_trusted:  # It reads a project's settings only then.
            projects = self.read_settings(os.path.join(cwd, ".gemini", self.settings_file))
            yield from projects.get("policyPaths") or ()

    def hook_options(self, event: str) -> Json:
        return {"name": _HOOK_NAME, "timeout": HOOK_TIMEOUT_SECONDS * 1000}

    def additions(self, allowed_commands: Sequence[str], *, user: bool) -> Additions:
        additions = super().additions(allowed_commands, user=user)
        if not user:  # It reads a project's policies only if told to, and then the user's too.
            additions[("policyPaths",)] = ["~/.gemini/policies", f".gemini/{self.rules_file}"]
        return additions

    def rules(self, allowed_commands: Sequence[str]) -> list[str]:
        return [_RULE.format("commandPrefix", json.dumps(allowed_commands, indent=2))]

    def hook_switches(self) -> Iterator[Problem]:
        usual = os.path.join(system_folder("gemini-cli", on_macos="GeminiCli"), "settings.json")
        system = os.environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or usual
        beside = os.path.join(os.path.dirname(system), "system-defaults.json")
        defaults = os.environ.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") or beside
        files = [system, self.settings_path(user=False), self.settings_path(user=True), defaults]
        yield from self.find_switch(files, "hooksConfig.enabled", off=False)
        for path in files:  # It joins the lists of all the files.
            disabled = self.read_setting(path, "hooksConfig", "disabled")
            if type(disabled) is list and _HOOK_NAME in disabled:
                problem = f"hooksConfig.disabled in {path} makes gemini skip moot's hooks."
                yield Problem(problem, f'Take "{_HOOK_NAME}" out of that list.')

    def trust_problems(self, hooks: Hooks, *, user: bool) -> Iterator[Problem]:
        is_trusted, source = self._trust_override(os.environ)
        if is_trusted is None:
            source = self._trust_file(os.environ)
            rules = self._trust_rules(os.environ)
            covering = [trusts for folder, trusts in rules if Path.cwd().is_relative_to(folder)]
            is_trusted = not covering or covering[-1]  # The longest rule decides.
        if not is_trusted:
            yield self.untrusted_folder(source)

    def _trust_override(self, env: Environment) -> tuple[bool | None, str]:
        """Return whether every folder is trusted or none, and what says so. None is no override."""
        if env.get("GEMINI_RESTRICTED_MODE") == "true":
            return False, "GEMINI_RESTRICTED_MODE"
        if (chosen := env.get(_TRUST_VARIABLE)) in ("true", "false"):
            return chosen == "true", _TRUST_VARIABLE
        settings = os.path.join(self.users_folder(env), self.settings_file)
        trusts_all = self.read_setting(settings, "security", "folderTrust", "enabled") is False
        return trusts_all or None, settings

    def _is_listed_as_trusted(self, folder: str, env: Environment) -> bool:
        """Return what the user has decided about the nearest folder that contains this one."""
        decided = dict(self._trust_rules(env))
        folders = [Path(folder), *Path(folder).parents]
        return next((decided[each] for each in folders if each in decided), False)

    def _trust_file(self, env: Environment) -> str:
        usual = os.path.join(self.users_folder(env), "trustedFolders.json")
        return env.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or usual

    def _trust_rules(self, env: Environment) -> Iterator[tuple[Path, bool]]:
        """Yield the folder that each rule covers and whether it is trusted, shortest rule first."""
        # Every run in a worktree gets here, so a damaged file must not stop other agents.
        with suppress(OSError, ValueError, RecursionError):
            levels = self.read_settings(self._trust_file(env))
            for listed in sorted(levels, key=len):
                folder, level = Path(listed).resolve(), levels[listed]
                yield folder.parent if level == "TRUST_PARENT" else folder, level != "DO_NOT_TRUST"


def _exact_pattern(command: str) -> str:
    """Return a policy's pattern, as TOML, that matches this command and no other.

    Gemini matches it against the call's arguments as JSON, from the command's start.
    """
    as_json = json.dumps(command, ensure_ascii=False)[1:]
    return as_toml(re.sub(r"[\\^$.*+?()\[\]{}|]", r"\\\g<0>", as_json))


ADAPTER = Gemini
