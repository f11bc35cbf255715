"""Codex runs a hook only if its settings hold the hook's hash, under a key for the hook's place."""

import hashlib
import json
import re
from typing import Any


def trust_records(source: str, hooks: dict[str, list[Any]], command: str) -> dict[str, str]:
    """The key and the hash of each hook that runs `command`. `source` is the file they are in."""
    records: dict[str, str] = {}
    for event, groups in hooks.items():
        label = re.sub(r"(?<=.)(?=[A-Z])", "_", event).lower()
        for group_number, group in enumerate(groups):
            for number, hook in enumerate(group.get("hooks", ())):
                if hook.get("command") == command:
                    identity = {"event_name": label, "hooks": [{"async": False} | hook]}
                    text = json.dumps(identity, sort_keys=True, separators=(",", ":"))
                    digest = hashlib.sha256(text.encode()).hexdigest()
                    records[f"{source}:{label}:{group_number}:{number}"] = f"sha256:{digest}"
    return records
