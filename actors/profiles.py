"""Agent profiles: how to start an agent CLI, and how to resume its conversation."""

import re
from typing import Annotated

from attrs import Factory, frozen

Pattern = Annotated[str, re.compile]


@frozen
class Profile:
    """In a command, `{conversation}` stands for the id of the agent's own conversation.

    That id is what `conversation_pattern` captures in the output, or else one that moot chooses.
    `provider_errors` maps a kind of error to a pattern that finds it in a line of output.
    """

    command: tuple[str, ...] = ()
    resume: tuple[str, ...] = ()
    interactive: tuple[str, ...] = ()
    interactive_resume: tuple[str, ...] = ()
    interrupt_key: str = "\x1b"
    conversation_pattern: Pattern = ""
    provider_errors: dict[str, Pattern] = Factory(dict[str, str])


BUILT_IN: dict[str, Profile] = {}
