"""Codex. It runs any command without asking, but only inside its sandbox."""

import re
from collections.abc import Sequence

from ....gateway.client.endpoint import Json
from ...output.toml import as_toml
from .adapter import Adapter, Grant, has_flag

_CHOOSES_A_SANDBOX = (
    *("-s", "--sandbox", "--full-auto", "--yolo", "--dangerously-bypass-approvals-and-sandbox"),
    *("sandbox_mode", "--approve-for-me"),
)
_REFUSED_WRITE = re.compile(r"^.*Read-only file system.*$", re.MULTILINE)


class Codex(Adapter):
    @staticmethod
    def flags(grant: Grant, model: str, command: Sequence[str], folder: str) -> list[str]:
        settings: dict[str, object] = {"model": model} if model else {}
        if grant.worktree and not has_flag(command, *_CHOOSES_A_SANDBOX):
            settings["sandbox_mode"] = "workspace-write"
        flags = [f"--config={name}={as_toml(value)}" for name, value in settings.items()]
        return flags + [f"--add-dir={grant.worktree}"] * bool(grant.worktree)

    def read_event(self, event: Json) -> None:
        item: Json = event["item"] if event["type"] == "item.completed" else {}
        if item.get("type") == "file_change" and item["status"] == "completed":
            self.calls.has_edited = True
        elif item.get("type") == "file_change":  # a patch that does not apply gives no such item
            self.calls.refuse_edit(", ".join(change["path"] for change in item["changes"]))
        elif item.get("type") == "command_execution" and item["status"] == "failed":
            refusals = _REFUSED_WRITE.findall(item["aggregated_output"])
            # A tool that cannot write its cache in a hidden folder was not making an edit.
            if any("/." not in line for line in refusals):
                self.calls.refuse_edit(f"by {item['command']}")
