"""Gives an agent CLI a prompt hook of the user's own."""

import json
from pathlib import Path

from moot.actors.adapters.codex.adapter import hash_of

from .by_hand import trust

BLOCK = "echo 'Not now.' >&2; exit 2"
STOP = """echo '{"continue": false, "stopReason": "Not now."}'"""


def refuse_prompts(moot, agent, refusal=BLOCK):
    """Returns a file. Until that is removed, the hook refuses each prompt and notes it there."""
    switch = moot.folder.parent / "refusing"
    switch.touch()
    command = f"cat > /dev/null; test -e {switch} || exit 0; echo refused >> {switch}; {refusal}"
    hook = {"type": "command", "command": command, "timeout": 15_000}
    name = "hooks.json" if agent == "codex" else "settings.json"
    path = Path(moot.env["HOME"], f".{agent}", name)
    path.parent.mkdir(exist_ok=True)
    settings = json.loads(path.read_text()) if path.exists() else {}
    event = "BeforeAgent" if agent == "gemini" else "UserPromptSubmit"
    path.write_text(json.dumps(settings | {"hooks": {event: [{"hooks": [hook]}]}}))
    if agent == "codex":
        trust(moot, {f"{path}:user_prompt_submit:0:0": hash_of("user_prompt_submit", hook)})
    return switch
