"""Codex: its command line, its settings and its output.

It runs any command without asking, but only inside a sandbox that blocks moot's socket.
"""

import hashlib
import json
import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from ...base.toml import as_toml
from ..base import Environment, Json
from ..base.acp import MCP_SERVER, AcpDialect, file_contains, text_of_chunk
from ..base.adapter import Adapter, Grammar, Invocation, RunSetup
from ..base.failures import classify
from ..base.hook_commands import Hooks, our_hooks_in
from ..base.output import OutputParser, Step, tokens, tool_step
from ..base.permissions import Grant, has_flag
from ..base.settings import Problem, write_if_changed
from . import LightCodex

# By default it waits for the network for ever, and nobody would be told why.
_LIMITED_RETRIES = ("-c", "features.unbounded_connection_retries=false")
_HEADLESS = ("codex", "exec", "{hooks:codex}", *_LIMITED_RETRIES, "--json", "--skip-git-repo-check")
_CHOOSES_A_SANDBOX = (
    *("-s", "--sandbox", "--full-auto", "--yolo", "--dangerously-bypass-approvals-and-sandbox"),
    *("sandbox_mode", "--approve-for-me"),
)
_FLAGS_SOURCE = "/<session-flags>/config.toml"  # Its name for settings on the command line.
_LONGEST_EXIT_HOOK_SECONDS = 3
_PAGE_TOKENS = 10_000  # Its usual limit would cut a full Page that is not in ASCII.
_MCP_START_SECONDS = 30
_KEPT_ERROR_CHARACTERS = 2000

_REFUSED_WRITE = r"(?m)^.*Read-only file system.*$"
_SKILL_NAME = r"\$([A-Za-z0-9_:-]+)"
_SKILL_LINK = r"\]\s*\(\s*(?:skill://)?(/[^)]*?)\s*\)"
_PLUGIN_LINK = r"(\]\s*\(\s*(?:plugin|app|mcp):)//"

_ESCAPE_NOTE = (
    "moot has put a backslash after each dollar sign above that begins a name, so that no skill "
    "is attached. Read the text without those backslashes."
)
_ON_ITS_OWN = (
    "Codex lets `{command}` out only as a command of its own: with no pipe, redirection, variable "
    "or $(…), and no other command in the same call."
)
_USE_A_FILE = (
    " Write the text to a file in this folder or the temporary one, and pass it in a second call "
    "with --file PATH. Or give the text as a quoted argument."
)
_NOT_ALLOWED = "No rule lets `{command}` out. Ask for permission to run it outside the sandbox."
_NO_RULES = "Run `moot hooks install codex` in a shell of your own, and start Codex again."


class CodexOutput(OutputParser):
    """The parser of a headless Codex run's output."""

    routine_events = ("thread.started", "turn.completed")
    last_error_pattern = r"ERROR: "
    streaming_pattern = r" --json\b"
    stderr_refusal_pattern = r"hook: UserPromptSubmit (Blocked|Stopped)"
    transcript_glob = "sessions/*/*/*/rollout-*-{}.jsonl"

    def read_outcome(self, event: Json) -> None:
        if event["type"] in ("item.started", "item.completed"):
            self.has_answered |= event["item"]["type"] != "error"  # Such an item is a warning.
            if event["item"]["type"] == "agent_message":
                self.final_text = str(event["item"]["text"])
        elif event["type"] == "turn.failed":
            self.failure = classify(event["error"]["message"])

    def read_usage(self, event: Json) -> None:
        if event["type"] == "thread.started":
            self.conversation = event["thread_id"]
        elif event["type"] == "turn.completed":
            self.totals = _tokens_of(event["usage"])

    def read_saved_totals(self, entry: Json) -> Json | None:
        is_a_count = entry["type"] == "event_msg" and entry["payload"]["type"] == "token_count"
        info = entry["payload"]["info"] if is_a_count else None
        return _tokens_of(info["total_token_usage"]) if info else None

    def read_tool_calls(self, event: Json) -> None:
        item: Json = event["item"] if event["type"] == "item.completed" else {}
        if item.get("type") == "file_change" and item["status"] == "completed":
            self.calls.has_edited = True
        elif item.get("type") == "file_change":  # A patch that does not apply gives no such item.
            self.calls.refuse_edit(", ".join(change["path"] for change in item["changes"]))
        elif item.get("type") == "command_execution" and item["status"] == "failed":
            refusals = re.findall(_REFUSED_WRITE, item["aggregated_output"])
            # A tool that cannot write its cache in a hidden folder was not making an edit.
            if any("/." not in line for line in refusals):
                self.calls.refuse_edit(f"by {item['command']}")

    @staticmethod
    def read_steps(event: Json) -> list[Step] | None:
        item: Json = event.get("item", {})
        match event["type"], item.get("type"):
            case "thread.started" | "turn.started" | "turn.completed", _:
                return []
            case "turn.failed", _:
                return [("failed", event["error"]["message"])]
            case ("error", _) | ("item.completed", "error"):
                return [("failed", (item or event)["message"])]
            case "item.started", _:
                return [("used", item.get("command", ""))]
            case "item.completed", "command_execution":
                return [("got", item.get("aggregated_output", ""))]
            case "item.completed", _:
                text = item.get("text")
                return [("said", text) if text else tool_step(item["type"], item)]
            case _:
                return None


class CodexAcp(AcpDialect):
    """Codex's dialect of ACP."""

    lost_pattern = r"no rollout found|thread not found"
    output_includes_thoughts = reports_broken_replies = True
    _has_failed = False
    _error_text = ""  # The end of the text that came from Codex itself, and not from the model.

    def read_update(self, update: Json) -> None:
        match update["sessionUpdate"]:
            case "agent_message_chunk" if not update.get("messageId"):  # Model text has an id.
                words = self._error_text + text_of_chunk(update)
                self._error_text = words[-_KEPT_ERROR_CHARACTERS:]
            case "session_info_update":
                meta: Json = update.get("_meta") or {}
                status: Json = meta.get("codex", {}).get("threadStatus", {})
                self._has_failed |= status.get("type") == "systemError"
            case "tool_call":
                pass  # It also reports the start of an MCP server as a call.
            case _:
                super().read_update(update)

    def error_report(self) -> str:
        return (self._error_text or "Codex failed") if self._has_failed else ""

    @staticmethod
    def escape_page(page: str) -> str:
        escaped = re.sub(r"\$(?=[\w:-])", r"$\\", page)  # `$name` would attach that skill.
        return page if escaped == page else f"{escaped}\n\n{_ESCAPE_NOTE}"

    @staticmethod
    def may_use_api_key(env: Environment, users_folder: str) -> bool:
        return not file_contains(os.path.join(users_folder, "auth.json"), b'"refresh_token"')

    @staticmethod
    def session_meta(tools: Collection[str]) -> Json:
        # It would otherwise take its first prompt before it has the tools.
        return {"mcpStartupAwaitTimeoutMs": _MCP_START_SECONDS * 1000}

    @staticmethod
    def calls_one_of(tools: Collection[str], call: Json) -> bool:
        meta: Json = call.get("_meta") or {}
        input: Json = call["rawInput"] if meta.get("is_mcp_tool_call") else {}
        return input.get("server") == MCP_SERVER and input["tool"] in tools


class Codex(LightCodex, Adapter):
    """The adapter for Codex."""

    title = "Codex"
    least_version = "0.156.0"  # It has --no-daemon.
    # Without that flag, it may use a shared server that has another run's environment.
    interactive = ("codex", "{hooks:codex}", "--no-daemon")
    interactive_resume = (*interactive, "resume", "{conversation}")
    command = (*_HEADLESS, "-")
    resume = (*_HEADLESS, "resume", "{conversation}", "-")
    conversation_pattern = r'^\{"type":"thread\.started","thread_id":"([\w-]+)"'
    lost_pattern = r"^(?i:error): .*(no rollout found|No saved session found)"
    heartbeat_pattern = r'^(\{"type":"error","message":"|ERROR: )?Reconnecting\.\.\.'

    output_parser = CodexOutput
    acp = CodexAcp
    reports_cost = False
    headless_subcommand = "exec"
    prompt_syntax = r"\$[\w:-]|\[@"
    grammar = Grammar(
        switches="""--all --approve-for-me --dangerously-bypass-approvals-and-sandbox --yolo --last
            --dangerously-bypass-hook-trust --full-auto --include-non-interactive --no-alt-screen
            --no-daemon --oss --search --strict-config --worktree""",
        lists="-i --image",
        openers="-i --image --last --all --include-non-interactive",
        other_uses="""-h --help -V --version --cloud --remote agents app-server archive completion
            debug delete doctor e exec exec-server features help login logout mcp plugin queue
            remote-control review sandbox unarchive update""",
        # It forgets the settings before a subcommand, moot's too, if any follow it.
        leading="-c --config --enable --disable",
    )
    hook_disabling_flags = r"--disable hooks$|(-c|--config) (features\.hooks *= *false|hooks\b)"
    is_silent_until_prompted = True
    settings_file = "hooks.json"
    rules_file = "rules/moot.rules"
    trusts_hooks_by_position = True

    def run_flags(self, grant: Grant, model: str, command: Sequence[str], folder: str) -> list[str]:
        settings: dict[str, object] = {"model": model} if model else {}
        if grant.worktree and not has_flag(command, *_CHOOSES_A_SANDBOX):
            settings["sandbox_mode"] = "workspace-write"
        flags = [f"--config={name}={as_toml(value)}" for name, value in settings.items()]
        return flags + [f"--add-dir={grant.worktree}"] * bool(grant.worktree)

    def pass_page(self, page: str, command: list[str], env: Environment) -> Invocation:
        """Switch off for this run each skill that the Page names. Codex has no verbatim prompt."""
        if not re.search(self.prompt_syntax, page):
            return Invocation(command, page, {})
        page = re.sub(_PLUGIN_LINK, r"\1\\//", page)
        index = self.first_argument(command)
        if not index or any("skills.config" in word for word in command):
            return Invocation(command, re.sub(_SKILL_NAME, r"$\\\1", page), {})
        skills = [{"name": name} for name in sorted(set(re.findall(_SKILL_NAME, page)))]
        skills += [{"path": path} for path in sorted(set(re.findall(_SKILL_LINK, page)))]
        setting = f"skills.config={as_toml([skill | {'enabled': False} for skill in skills])}"
        # Settings after a subcommand replace those before it, so this one joins the last of them.
        settings = [at for at, word in enumerate(command) if re.match(r"-c|--config\b", word)]
        index = max([index, *settings])
        return Invocation([*command[:index], "-c", setting, *command[index:]], page, {})

    def explain_sandbox(self, command: str, *, is_allowed: bool, takes_a_file: bool) -> str:
        folders = [folder / ".codex" for folder in (Path.cwd(), *Path.cwd().parents)]
        folders.append(Path(self.folder(user=True)))
        if not is_allowed:
            advice = _NOT_ALLOWED
        elif any(any(folder.glob("rules/moot*.rules")) for folder in folders):
            advice = _ON_ITS_OWN + _USE_A_FILE * takes_a_file
        else:
            advice = _NO_RULES
        return f"Codex's sandbox blocks the connection to moot. {advice.format(command=command)}"

    def hook_flags(self, word: str, run: RunSetup) -> list[str]:
        """Return the hooks as `--config` flags. No flag carries rules, so those go in a file.

        Codex calls `--config` deprecated, but has no other way to give hooks to one run.
        `--profile` would displace the user's profile, and save their choices into moot's file.
        """
        rules = os.path.join(self.users_folder(run.env), "rules", "moot-runs.rules")
        write_if_changed(rules, "".join(self.rules(run.allowed_commands)))
        hooks = self.hooks(approvals=run.has_approvals)
        trusted = trust_records(_FLAGS_SOURCE, hooks)
        overrides: Json = {f"hooks.{event}": groups for event, groups in hooks.items()}
        overrides["hooks.state"] = {key: {"trusted_hash": hash} for key, hash in trusted.items()}
        # Its login shell may drop moot's folder from PATH.
        overrides["shell_environment_policy.set.PATH"] = run.env["PATH"]
        assignments = [f"{key}={as_toml(value)}" for key, value in overrides.items()]
        return [each for assignment in assignments for each in ("--config", assignment)]

    def hook_options(self, event: str) -> Json:
        if event in ("SessionEnd", "Interrupt"):
            return {"timeout": _LONGEST_EXIT_HOOK_SECONDS}
        if event in ("UserPromptSubmit", "PostToolUse"):
            return super().hook_options(event) | {"additionalContextLimit": _PAGE_TOKENS}
        return super().hook_options(event)

    def rules(self, allowed_commands: Sequence[str]) -> list[str]:
        patterns = (json.dumps(command.split()) for command in allowed_commands)
        return [
            "# These run outside the sandbox, which blocks moot's socket.\n",
            *(f'prefix_rule(pattern={pattern}, decision="allow")\n' for pattern in patterns),
        ]

    def hook_switches(self) -> Iterator[Problem]:
        required = "/etc/codex/requirements.toml"
        folders = [self.folder(user=False), self.folder(user=True), "/etc/codex"]
        files = [required, "/etc/codex/managed_config.toml"]
        files += [os.path.join(folder, "config.toml") for folder in folders]
        yield from self.find_switch(files, "features.hooks", "features.codex_hooks", off=False)
        yield from self.find_switch([required], "allow_managed_hooks_only", off=True)

    def trust_problems(self, hooks: Hooks, *, user: bool) -> Iterator[Problem]:
        config = os.path.join(self.folder(user=True), "config.toml")
        level = self.read_setting(config, "projects", os.getcwd(), "trust_level")
        if level == "untrusted" and not user:  # It still runs the user's own hooks there.
            yield self.untrusted_folder(config)
        for key, digest in trust_records(self.settings_path(user=user), hooks).items():
            if self.read_setting(config, "hooks", "state", key, "enabled") is False:
                remedy = "Start `codex` and switch it on under /hooks."
                yield Problem(f"{config} switches off one of moot's hooks.", remedy)
            if self.read_setting(config, "hooks", "state", key, "trusted_hash") != digest:
                remedy = "Start `codex` and approve them when it asks, or under /hooks."
                yield Problem("Codex skips the hooks until you trust them.", remedy)


def trust_records(source: str, hooks: Hooks) -> dict[str, str]:
    """Return the key and hash by which Codex trusts each of moot's hooks in the file `source`."""
    records: dict[str, str] = {}
    for event, groups in hooks.items():
        label = re.sub(r"(?<=.)(?=[A-Z])", "_", event).lower()
        for found in our_hooks_in(groups):
            digest = hash_of(label, groups[found.group]["hooks"][found.position])
            records[f"{source}:{label}:{found.group}:{found.position}"] = digest
    return records


def hash_of(event_label: str, hook: Json) -> str:
    """Return the hash of a hook as Codex computes it."""
    identity = {"event_name": event_label, "hooks": [{"async": False} | hook]}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"))
    return f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def _tokens_of(usage: Json) -> Json:
    return tokens(usage["input_tokens"], usage["output_tokens"], usage["cached_input_tokens"])


ADAPTER = Codex
