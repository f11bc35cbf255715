"""The first half of the adapter protocol: what moot's hooks and commands know of a running agent.

This is on the fast start-up path, so it imports nothing slow. `adapter.py` has the second half.
"""

import os
import sys
from collections.abc import Iterable, Mapping

from ...base.fast_imports import TYPE_CHECKING, Any, Literal, cast

if TYPE_CHECKING:
    from psutil import Process

Json = dict[str, Any]
Environment = Mapping[str, str]

# What a hook event means to moot. `delegates` is the start of a subagent, and `asks` a dialog.
Moment = Literal[
    "start", "prompt", "tool-done", "asks", "delegates", "turn-over", "failed", "interrupt", "exit"
]


class LightAdapter:
    """An agent CLI as its hooks and the commands in its shell see it.

    Every member has a default, so an adapter overrides only what its agent does differently.
    An `event` is the JSON that the agent gives a hook, and `pid` is the agent's process.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    # Environment variables. Each name has to begin with the agent's name in capitals.

    shell_variable = ""  # The agent sets this for the commands in its shell.
    shell_names_conversation = False  # Whether that variable's value is the conversation's id.
    pid_variable = ""  # This gives a hook the agent's process id, if the agent is not its parent.
    home_variable = ""  # The user sets this to move the agent's settings.
    # The prefixes of the variables that would make a new agent take itself for a part of this one.
    private_prefixes: tuple[str, ...] = ()
    # These are valid only in the terminal in which they were set.
    terminal_variables: tuple[str, ...] = ()
    # If the agent may hide moot's variables from its children, runs get copies with this prefix.
    unhidden_prefix = ""

    def users_folder(self, env: Environment) -> str:
        """Return the folder of the user's settings for an agent that has these variables."""
        usual = os.path.join(env.get("HOME", "~"), f".{self.name}")
        return os.path.abspath(os.path.expanduser(env.get(self.home_variable) or usual))

    def original_environments(self) -> Iterable[Environment]:
        """Yield, best first, environments with the variables that the agent hid from moot."""
        return ()

    # Commands in the agent's shell, and MCP tools.

    # How much of a tool's output reaches the model uncut, or 0 if that is unknown. It is in bytes
    # of UTF-8, since no text has more characters or tokens than bytes. It must be true of the shell
    # and of MCP under default settings, and leave room for moot's notes.
    output_bytes = 0
    output_lines = sys.maxsize
    # After this many seconds, the agent may have stopped collecting a command's output.
    shell_timeout: float = sys.maxsize

    def runs_this_command(self) -> bool:
        """Return whether this process runs in the agent's shell."""
        return bool(os.environ.get(self.shell_variable))

    def reads_this_output(self) -> bool:
        """Return whether this process should write for the agent's model, and not for a person."""
        return bool(os.environ.get(self.shell_variable))

    def session_without_hooks(self) -> str:
        """Return the session id under which this command acts if no hook has enrolled the agent."""
        return ""

    def is_subagents_command(self) -> bool:
        """Return whether the environment shows that a subagent runs this command."""
        return False

    def is_subagents_call(self, meta: Mapping[str, object]) -> bool:
        """Return whether the `_meta` of an MCP tool call shows that a subagent makes it."""
        return False

    # Hooks. moot reads the keys `hook_event_name`, `session_id`, `cwd`, `source`, `prompt`,
    # `reason`, `error`, `agent_id`, `tool_name` and `tool_input` of an event.

    # The moment that each hook event stands for. An agent without hooks has none.
    events: Mapping[str, Moment] = {}
    # Whether one process may serve several conversations at once.
    shares_its_process = False
    # The tool that starts a subagent, if a subagent's events have no `agent_id`.
    subagent_tool = ""
    # The moment at which the agent is given the primer.
    primer_moment: Moment = "start"
    # How many times in a row a hook can keep a turn going.
    most_continuations = sys.maxsize
    # How much more text a hook can pass on beside a full Page. Agents cut at about 10,000
    # characters, of which a Page may take 8,000.
    bytes_beside_page = 1500
    # Whether an interrupt before the model's reply drops tool results and what hooks have added.
    drops_unanswered_input = False
    # What a hook says in place of mail that would not arrive exactly.
    mail_pointer = ""
    # A prompt with this text in it is the agent's own report of a background task.
    background_marker = ""
    # A pattern for a whole prompt that is only the hint `{hint}`, as the agent may wrap it.
    hint_pattern = "{hint}"

    def conversation_of(self, event: Json) -> str:
        """Return the id by which the agent resumes the event's conversation."""
        return event["session_id"]

    def find_process(self, ancestors: "list[Process]") -> "Process | None":
        """Pick the agent from a hook's ancestors, nearest first. With None, moot guesses."""
        pid = os.environ.get(self.pid_variable)
        return next((process for process in ancestors if str(process.pid) == pid), None)

    def arrives_exactly(self, text: str, event: Json) -> bool:
        """Return whether the model gets this text unchanged from the event's hook."""
        return True

    def tool_output(self, event: Json) -> str:
        """Return as much of a finished tool's output as the model is sure to get."""
        return text_in(event.get("tool_response"))

    def got_no_reply(self, event: Json) -> bool:
        """Return whether the turn that ends has failed, and the agent has dropped its prompt."""
        return False

    def add_context(self, text: str, event: Json) -> Json:
        """Return the hook output that gives the model this text with a prompt or a result."""
        output = {"hookEventName": event["hook_event_name"], "additionalContext": text}
        return {"hookSpecificOutput": output}

    def continue_turn(self, text: str, event: Json) -> Json:
        """Return the hook output that keeps an ending turn going with this text."""
        return {"decision": "block", "reason": text}

    def refuse_prompt(self, reason: str) -> Json:
        """Return the hook output that keeps a prompt from the model."""
        return {"decision": "block", "reason": reason}

    # Dialogs and approvals.

    # The event whose hook can answer a permission prompt. Without one, there are no approvals.
    approval_event = ""
    # These tools raise that event too, but want more than a yes or a no.
    question_tools: tuple[str, ...] = ()
    # Whether the agent's own dialog is open, and can be answered, while that hook waits.
    asks_during_approval = False

    def answer_permission(self, denial: str) -> Json:
        """Return the hook output that denies a call for this reason, or allows it without one."""
        decision = {"behavior": "deny", "message": denial} if denial else {"behavior": "allow"}
        return {"hookSpecificOutput": {"hookEventName": self.approval_event, "decision": decision}}

    def asks_a_person(self, event: Json, pid: int) -> bool:
        """Return whether an event of the moment `asks` stands for a dialog that is really open."""
        return True

    def may_repeat_dialog(self, event: Json) -> bool:
        """Return whether the event may announce a dialog that an earlier event has announced."""
        return False

    def command_in_dialog(self, event: Json) -> str:
        """Return the shell command whose start would show that the person has said yes."""
        call: Json = event.get("tool_input") or event.get("details") or {}
        return str(call.get("command") or "")

    def own_state(self, pid: int) -> str:
        """Return `working`, `awaiting` or `needs-input` if the agent records its state itself."""
        return ""

    # Waking an idle agent with no key typed. An agent has a pager hook, a prompt queue or neither.

    # Whether a background hook can start a turn by exiting 2 with the prompt on stderr.
    has_pager_hook = False
    # Whether another process can add a prompt to the agent's queue.
    has_prompt_queue = False

    def may_run_pager(self) -> bool:
        """Return whether the agent that runs this hook lets it wait in the background."""
        return self.has_pager_hook

    def takes_queued_prompts(self, pid: int) -> bool:
        """Return whether this process of the agent stays for a prompt from its queue."""
        return self.has_prompt_queue

    def queue_prompt(self, pid: int, conversation: str, prompt: str) -> bool:
        """Add a prompt to the agent's queue, and return whether that worked."""
        return False


def text_in(value: object) -> str:
    """Join all the strings in a JSON value."""
    if isinstance(value, dict):
        value = list(cast(Json, value).values())
    if isinstance(value, list):
        return "".join(map(text_in, cast(list[object], value)))
    return value if isinstance(value, str) else ""


def cut_if_longer(text: str, limit: int, kept: int) -> str:
    """Return the text, or only its first `kept` bytes if it has more than `limit`."""
    encoded = text.encode(errors="replace")
    return text if len(encoded) <= limit else encoded[:kept].decode(errors="ignore")
