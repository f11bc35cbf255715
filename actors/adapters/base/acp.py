"""The adapter for any agent that speaks the Agent Client Protocol."""

import os
from collections.abc import Collection
from pathlib import Path

from . import Environment, Json
from .last_lines import without_middle

MCP_SERVER = "moot"  # The name under which an agent gets moot's tools.


class AcpDialect:
    """What the protocol leaves open. An agent that does something its own way has a subclass.

    An instance follows one turn, to tell whether the model took the prompt. `end_turn` does not
    show that: agents also end a turn that way when a hook has blocked the prompt or the provider
    has failed, and some then send their own error as if the model had said it.
    """

    lost_pattern = ""  # This matches the agent's error about an unknown conversation.
    output_includes_thoughts = False  # Whether `outputTokens` already includes `thoughtTokens`.
    # Whether a reply that broke off gives an error. A turn without an answer was then blocked.
    reports_broken_replies = False
    final_text = ""  # What the model has said since its last tool call.
    has_called_a_tool = False
    has_text = False

    def read_update(self, update: Json) -> None:
        """Take note of one `session/update` of the turn."""
        if update["sessionUpdate"] == "agent_message_chunk":
            self.has_text |= bool(text_of_chunk(update).strip())
            self.final_text = without_middle(self.final_text + text_of_chunk(update))
        elif update["sessionUpdate"] == "tool_call":
            self.has_called_a_tool, self.final_text = True, ""

    def error_report(self) -> str:
        """Return the agent's report of a failure, if its turn ended normally all the same."""
        return ""

    def shows_an_answer(self, *, has_used_tokens: bool) -> bool:
        """Return whether the model has answered, so that the prompt stays in the conversation."""
        return self.has_called_a_tool or self.has_text or has_used_tokens

    @staticmethod
    def escape_page(page: str) -> str:
        """Return the Page in a form in which the agent takes none of it for its own syntax."""
        return page

    @staticmethod
    def may_use_api_key(env: Environment, users_folder: str) -> bool:
        """Return whether moot may log the agent in with a key, and so replace any stored login."""
        return True

    # moot asks every dialect about the following, whatever name the agent gives itself.

    @staticmethod
    def session_meta(tools: Collection[str]) -> Json:
        """Return the `_meta` of a new conversation in which these tools of moot's are allowed."""
        return {}

    @staticmethod
    def calls_one_of(tools: Collection[str], call: Json) -> bool:
        """Return whether a tool call is to one of these tools of moot's.

        The protocol does not name a call's tool. A title is no evidence, since a model can choose
        that of a shell command.
        """
        return False

    @staticmethod
    def command_outside_input(call: Json) -> str:
        """Return the shell command of a call that does not give it in `rawInput`."""
        return ""


def text_of_chunk(update: Json) -> str:
    return str(update["content"].get("text", "[not text]"))


def file_contains(path: str, word: bytes) -> bool:
    return os.access(path, os.R_OK) and word in Path(path).read_bytes()
