"""Claude Code: its command line, its settings and its output."""

import json
import os
import re
import shlex
import sys
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from glob import glob
from itertools import pairwise
from typing import cast

from ...base.version import VERSION
from ..base import Environment, Json
from ..base.acp import MCP_SERVER, AcpDialect
from ..base.adapter import Adapter, Grammar, Invocation, RunSetup
from ..base.failures import ReportedFailure, classify
from ..base.hook_commands import Hooks, waiting_hook
from ..base.output import OutputParser, Step, tokens, tool_step
from ..base.permissions import Grant, has_flag
from ..base.settings import Additions, Problem, system_folder, write_if_changed, write_json_files
from . import LightClaude

_EDIT_TOOLS = ("Edit", "MultiEdit", "NotebookEdit", "Write")
_SYNTHETIC_MODEL = "<synthetic>"  # It reports its own errors as replies of this model.
_LABEL_OF_TERMINAL_REASON = {
    **dict.fromkeys(("prompt_too_long", "blocking_limit"), "prompt-too-long"),
    "rapid_refill_breaker": "prompt-too-long",  # The context was full again after each compaction.
    "max_turns": "turn-limit",
    "budget_exhausted": "spending-limit",
}
_LABEL_OF_SUBTYPE = {"error_max_turns": "turn-limit", "error_max_budget_usd": "spending-limit"}
_ALLOW_RULE = "Bash({} *)"
_AS_PLUGIN = "{plugin:claude}"
# The pager starts at a prompt too, because no hook ends a turn that is interrupted.
_PAGER_EVENTS = ("SessionStart", "Stop", "UserPromptSubmit", "StopFailure")
_FLAGS_WITH_A_VALUE = {
    *("--settings", "--output-format", "--resume", "--session-id", "--model", "--effort"),
    *("--permission-mode", "--allowedTools", "--disallowedTools", "--add-dir", "--mcp-config"),
    *("--system-prompt", "--append-system-prompt", "--max-turns", "--max-budget-usd", "--agent"),
}


class ClaudeOutput(OutputParser):
    """The parser of a headless Claude Code run's output."""

    routine_events = ("system", "result")
    last_error_pattern = (
        r"(Failed to authenticate\. )?API Error: |Not logged in|Invalid API key|Request timed out"
        r"|You've (hit|reached) your|You're out of|Credit balance is too low|Prompt is too long"
        r"|Request too large|There's an issue with the selected model|.* · Please run /login$"
        r"|Error: (Reached max turns|Exceeded USD budget)"
    )
    first_error_pattern = r"API Error: "
    streaming_pattern = r"--output-format[ =]stream-json"
    stdout_refusal_pattern = r"UserPromptSubmit operation blocked by hook|Operation stopped by hook"
    transcript_glob = "projects/*/{}.jsonl"

    def __init__(self, *, is_json: bool) -> None:
        super().__init__(is_json=is_json)
        self._edit_ids: set[str] = set()
        self._usage_by_reply: dict[str, Json] = {}
        self._error_name: object = None
        self._resets_at = 0.0  # Of a usage limit that is in force.

    def read_outcome(self, event: Json) -> None:
        if event["type"] == "assistant":
            is_synthetic = event["message"]["model"] == _SYNTHETIC_MODEL
            self.has_answered |= not is_synthetic
            if not event.get("parent_tool_use_id"):  # A subagent's messages have one.
                self._error_name = event.get("error")
                texts = [block.get("text", "") for block in event["message"]["content"]]
                self.final_text = "".join(texts) or self.final_text
        elif event["type"] == "rate_limit_event":
            limit = event["rate_limit_info"]
            is_in_force = limit["status"] == "rejected" and not limit.get("isUsingOverage")
            self._resets_at = float(limit.get("resetsAt") or 0) if is_in_force else 0
        elif event["type"] == "result":
            # With `--output-format json`, this is the only event.
            self.has_answered |= bool(event.get("num_turns")) and not event.get("is_error")
            self.crash_report = "\n".join(event.get("errors") or ())
            self.failure = self._failure_in(event)
            self.final_text = str(event.get("result") or self.final_text)

    def _failure_in(self, result: Json) -> ReportedFailure | None:
        """Return the failure that a `result` reports. Its text is then not the model's."""
        reason, status = result.get("terminal_reason", ""), result.get("api_error_status")
        report = self.crash_report or str(result.get("result") or "")
        subtype = result.get("subtype", "")
        if label := _LABEL_OF_TERMINAL_REASON.get(reason) or _LABEL_OF_SUBTYPE.get(subtype):
            return ReportedFailure(label, report)
        if status == 429 and self._resets_at:
            return ReportedFailure("usage-limit", report, self._resets_at)
        if result.get("is_error") and result.get("stop_reason") == "refusal":
            return ReportedFailure("content-filter", report)
        if status or reason in ("api_error", "image_error"):
            return classify(report, status=status, name=self._error_name)
        if result.get("num_turns") == 0 and not (result.get("is_error") or self.has_answered):
            # It goes on to quote the prompt, which is a peer's text.
            return ReportedFailure("blocked-prompt", report.partition("Original prompt:")[0])
        return None

    def read_usage(self, event: Json) -> None:
        self.conversation = event.get("session_id", self.conversation)
        if event["type"] == "assistant" and event["message"]["model"] != _SYNTHETIC_MODEL:
            self._usage_by_reply[event["message"]["id"]] = _tokens_of(event["message"]["usage"])
        elif event["type"] == "result":
            self.usage = _tokens_of(event["usage"])
            self.totals = _totals_of(event["modelUsage"], event["total_cost_usd"])

    def read_saved_totals(self, entry: Json) -> Json | None:
        if entry["type"] == "cost-state":
            return _totals_of(entry["modelUsage"], entry["totalCostUSD"])
        # A reply after the last totals means that it was killed before it could save them.
        return {} if entry["type"] == "assistant" else None

    def usage_record(self, users_folder: str) -> Json:
        replied: Counter[str] = Counter()  # A run that is killed reports nothing but its replies.
        for usage in self._usage_by_reply.values():
            replied.update(usage)
        self.usage = self.usage or dict(replied)
        return super().usage_record(users_folder)

    def read_tool_calls(self, event: Json) -> None:
        if event["type"] == "assistant":
            blocks = event["message"]["content"]
            self._edit_ids |= {block["id"] for block in blocks if block.get("name") in _EDIT_TOOLS}
        elif event["type"] == "user":
            for block in event["message"]["content"]:
                is_an_edit = block.get("tool_use_id") in self._edit_ids
                self.calls.has_edited |= is_an_edit and not block.get("is_error")
        elif event["type"] == "result":
            for denial in event["permission_denials"]:
                self._note_denial(denial["tool_name"], denial["tool_input"])

    @staticmethod
    def read_steps(event: Json) -> list[Step] | None:
        if event["type"] in ("assistant", "user"):
            return [_step_of(block) for block in event["message"]["content"]]
        if event["type"] == "result" and event.get("is_error"):
            return [("failed", event.get("result", ""))]
        return [] if event["type"] in ("system", "result") else None

    def _note_denial(self, tool: str, input: Json) -> None:
        if tool in _EDIT_TOOLS:
            self.calls.refuse_edit(str(input.get("file_path") or input.get("notebook_path")))
        elif tool == "Bash":
            self.calls.refuse_command(str(input["command"]))
        else:
            self.calls.refuse_tool(str(tool))


class ClaudeAcp(AcpDialect):
    """Claude Code's dialect of ACP."""

    lost_pattern = r"^Resource not found"
    reports_broken_replies = True

    @staticmethod
    def session_meta(tools: Collection[str]) -> Json:
        allowed = [f"mcp__{MCP_SERVER}__{tool}" for tool in sorted(tools)]
        return {"claudeCode": {"options": {"allowedTools": allowed}}}


class Claude(LightClaude, Adapter):
    """The adapter for Claude Code."""

    title = "Claude Code"
    least_version = "2.1.269"  # It tells a hook whether a person attends, as the pager needs.
    interactive = ("claude", "{hooks:claude}")
    interactive_resume = (*interactive, "--resume", "{conversation}")
    command = (*interactive, "-p", "--output-format", "stream-json", "--verbose")
    resume = (*command, "--resume", "{conversation}")
    conversation_pattern = r'^\{"type":"system","subtype":"init",.*?"session_id":"([\w-]+)"'
    lost_pattern = r"^No conversation found with session ID"
    heartbeat_pattern = r'^\{"type":"(keep_alive|tool_progress|system","subtype":"api_retry)"'

    output_parser = ClaudeOutput
    acp = ClaudeAcp
    cost_limit_flag = "--max-budget-usd"
    prompt_syntax = r"@|(?i:ultra)"
    verbatim_variables = {"CLAUDE_CODE_DISABLE_ATTACHMENTS": "1"}  # This also hides its skills.
    grammar = Grammar(
        switches="""--allow-account-switch --allow-dangerously-skip-permissions --ax-screen-reader
            --bare --brief --chrome -c --continue --dangerously-skip-permissions --fork-session
            --disable-slash-commands --exclude-dynamic-system-prompt-sections --ide --no-chrome
            --restricted --safe-mode --strict-mcp-config --tmux --verbose""",
        lists="""--add-dir --allowedTools --allowed-tools --betas --disallowedTools
            --disallowed-tools --file --mcp-config --tools""",
        openers="-c --continue -r --resume --fork-session --from-pr --session-id --teleport",
        other_uses="""-p --print -h --help -v --version --bg --background --cloud --desktop agents
            accept-program attach auth auto-mode doctor gateway import install kill logs mcp plugin
            plugins purge respawn rm setup-token stop ultrareview update upgrade""",
    )
    hook_disabling_flags = r'--(bare|safe-mode) |--settings .*"disableAllHooks"\s*:\s*true'
    reads_byte_order_mark = True

    def run_flags(self, grant: Grant, model: str, command: Sequence[str], folder: str) -> list[str]:
        flags = super().run_flags(grant, model, command, folder)
        if grant.worktree:
            flags.append(f"--add-dir={grant.worktree}")
            if not has_flag(command, "--permission-mode", "--dangerously-skip-permissions"):
                flags.append("--permission-mode=acceptEdits")
        if starred := [each for each in grant.exact_commands if "*" in each]:
            flags.append(f"--plugin-dir={_write_permitting_plugin(starred, folder)}")
        # A `*` cannot be escaped in a rule, which is why those commands need the plugin.
        rules = [each for each in grant.exact_commands if "*" not in each]
        rules += [f"{words} *" for words in grant.allow]
        escaped = (re.sub(r"([\\()])", r"\\\1", rule) for rule in rules)
        return flags + [f"--allowedTools=Bash({rule})" for rule in escaped]

    def pass_page(self, page: str, command: list[str], env: Environment) -> Invocation:
        if not self._can_take_json(command):
            return super().pass_page(page, command, env)
        message = {"role": "user", "content": page}
        line = json.dumps({"type": "user", "message": message, "client_composed": True})
        return Invocation([*command, "--input-format", "stream-json"], f"{line}\n", {})

    def _can_take_json(self, command: Sequence[str]) -> bool:
        """Return whether it would read JSON: only if it prints JSON, and has no prompt argument."""
        arguments = command[self.first_argument(command) or len(command) :]
        flags = " ".join(arguments)
        may_have_a_prompt = any(
            not word.startswith("-") and before not in _FLAGS_WITH_A_VALUE
            for before, word in pairwise(["", *arguments])
        )
        prints_json = re.search(r"--output-format[ =]stream-json", flags) is not None
        return prints_json and "--input-format" not in flags and not may_have_a_prompt

    def flags_beside(self, own_flags: set[str]) -> list[str]:
        # It reads only one `--settings`, so the user's would displace moot's.
        return [_AS_PLUGIN] if "--settings" in own_flags else super().flags_beside(own_flags)

    def switches_hooks_off(self, flag: str, value: str) -> bool:
        is_in_a_file = flag == "--settings" and self.read_setting(value, "disableAllHooks")
        return bool(is_in_a_file) or super().switches_hooks_off(flag, value)

    @property
    def hook_words(self) -> tuple[str, ...]:
        return (*super().hook_words, _AS_PLUGIN)

    def hook_flags(self, word: str, run: RunSetup) -> list[str]:
        # Runs share these files, so each set of hooks has a name of its own.
        name = "claude" + "-in-a-terminal" * run.has_pager + "-with-approvals" * run.has_approvals
        path = os.path.join(run.folder, name)
        hooks = self.hooks(pager=run.has_pager, approvals=run.has_approvals)
        allowed = [_ALLOW_RULE.format(command) for command in run.allowed_commands]
        if word == _AS_PLUGIN:
            _write_plugin(f"{path}-plugin", {"name": "moot-runs", "version": VERSION}, hooks)
            return ["--allowedTools", *allowed, "--plugin-dir", f"{path}-plugin"]
        settings = {"hooks": hooks, "permissions": {"allow": allowed}}
        write_if_changed(f"{path}.json", json.dumps(settings, indent=2) + "\n")
        return ["--settings", f"{path}.json"]

    def hooks(self, *, pager: bool = False, approvals: bool = False, guard: str = "") -> Hooks:
        hooks = super().hooks(approvals=approvals, guard=guard)
        for event in _PAGER_EVENTS if pager else ():
            hook = waiting_hook(self.name, "--pager") | {"asyncRewake": True}
            hooks[event][0]["hooks"].append(hook)
        return hooks

    def additions(self, allowed_commands: Sequence[str], *, user: bool) -> Additions:
        allowed = [_ALLOW_RULE.format(command) for command in allowed_commands]
        return super().additions(allowed_commands, user=user) | {("permissions", "allow"): allowed}

    def hook_switches(self) -> Iterator[Problem]:
        system = system_folder("claude-code", on_macos="ClaudeCode")
        managed = sorted(glob(f"{system}/managed-settings.d/*.json"), reverse=True)
        managed.append(f"{system}/managed-settings.json")
        local = os.path.join(self.folder(user=False), "settings.local.json")
        files = [*managed, local, self.settings_path(user=False), self.settings_path(user=True)]
        yield from self.find_switch(files, "disableAllHooks", off=True)
        yield from self.find_switch(managed, "allowManagedHooksOnly", off=True)
        for name in ("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"):
            if os.environ.get(name, "").lower() in ("1", "true", "yes", "on"):
                yield Problem(f"The variable {name} makes claude skip moot's hooks.", "Unset it.")


def _write_plugin(folder: str, manifest: Json, hooks: Hooks) -> None:
    files = {".claude-plugin/plugin.json": manifest, "hooks/hooks.json": {"hooks": hooks}}
    write_json_files(folder, files)


def _write_permitting_plugin(commands: Sequence[str], folder: str) -> str:
    """Write a plugin whose hook permits commands that no rule can name, and return its path."""
    script = os.path.join(os.path.dirname(__file__), "permit.py")
    hook = {"type": "command", "command": shlex.join([sys.executable, "-IS", script, *commands])}
    hooks: Hooks = {"PreToolUse": [{"matcher": "Bash", "hooks": [hook]}]}
    _write_plugin(plugin := os.path.join(folder, "plugin"), {"name": "moot-check"}, hooks)
    return plugin


def _step_of(block: Json) -> Step:
    """Convert one content block of a message to a step of the log."""
    if block["type"] == "tool_use":
        return tool_step(block["name"], block["input"])
    if block["type"] != "tool_result":
        return "said", block.get("text", "")
    content = block.get("content", "")
    if isinstance(content, list):
        content = "\n".join(part.get("text", "") for part in cast(list[Json], content))
    return "failed" if block.get("is_error") else "got", content


def _tokens_of(usage: Json) -> Json:
    keys = ("input", "cache_creation_input", "cache_read_input", "output")
    fresh, written, cached, output = (usage.get(f"{key}_tokens") or 0 for key in keys)
    return tokens(fresh + written + cached, output, cached)


def _totals_of(by_model: Json, cost: float) -> Json:
    """Add up the usage of all models, which includes subagents and the CLI's own calls."""
    keys = ("inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens", "outputTokens")
    fresh, written, cached, output = (sum(m.get(k) or 0 for m in by_model.values()) for k in keys)
    return tokens(fresh + written + cached, output, cached) | {"cost_usd": float(cost)}


ADAPTER = Claude
