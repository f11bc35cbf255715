"""Installs moot's hooks and starts an agent, as a person would."""

import json
import re
import subprocess

from moot.actors.adapters.codex.adapter import trust_records
from tests.support.waiting import TIMEOUT

ONE_TURN = {
    "claude": ["claude", "-p", "Begin."],
    "codex": ["codex", "exec", "Begin."],
    "gemini": ["gemini", "-p", "Begin."],
}


def install(moot, agent):
    installed = moot("hooks", "install", agent)
    if agent == "codex":
        assert "trust" in installed.err
        trust_moots_hooks(moot)
        assert moot("hooks", "install", agent).err == ""


def trust_moots_hooks(moot):
    path = moot.folder / ".codex" / "hooks.json"
    trust(moot, trust_records(str(path), json.loads(path.read_bytes())["hooks"]))


def trust(moot, hashes):
    """Writes what a person's approval leaves in Codex's settings."""
    config = moot.folder.parent / "user" / ".codex" / "config.toml"
    text = config.read_text()
    for key, hash in hashes.items():
        header = f'[hooks.state."{key}"]\n'
        text = re.sub(f"{re.escape(header)}.*\n", "", text) + f'{header}trusted_hash = "{hash}"\n'
    config.write_text(text)


def take_a_turn(moot, agent):
    options = {"env": moot.env, "cwd": moot.folder, "stdin": subprocess.DEVNULL}
    subprocess.run(ONE_TURN[agent], check=True, timeout=TIMEOUT, **options)


def senders(moot):
    return {message["body"]: message["sender_name"] for message in moot("msg", "inbox").lines}
