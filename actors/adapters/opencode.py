"""OpenCode, which speaks ACP."""

import os

from .base.adapter import Adapter


class OpenCode(Adapter):
    """The adapter for OpenCode, whose headless runs speak ACP."""

    title = "OpenCode"
    command = ("opencode", "acp")
    interactive = ("opencode",)
    protocol = "acp"
    output_bytes, output_lines = 50_000, 1_900  # It cuts at 50 KiB, or at 2,000 lines.

    def runs_this_command(self) -> bool:
        return bool(os.environ.get("OPENCODE"))


ADAPTER = OpenCode
