"""Installs the pinned agent CLIs under `.cache/`, where only these tests look for them."""

import fcntl
import subprocess
from pathlib import Path

PACKAGES = (
    "@anthropic-ai/claude-code@2.1.358",
    "@openai/codex@0.177.3",
    "@google/gemini-cli@0.72.0",
)
# The adapters bring their own copies of Claude Code and Codex, so they are installed apart.
ACP_PACKAGES = (
    "opencode-ai@1.19.5",
    "@agentclientprotocol/claude-agent-acp@0.101.0",
    "@agentclientprotocol/codex-acp@2.13.0",
    "@openai/codex@0.172.0",
)
ROOT = Path(__file__).resolve().parents[2]
PREFIX = ROOT / ".cache" / "agents"
ACP_PREFIX = ROOT / ".cache" / "acp"
BIN = PREFIX / "node_modules" / ".bin"
ACP_BIN = ACP_PREFIX / "node_modules" / ".bin"


def install():
    install_from_npm(PREFIX, PACKAGES, "@anthropic-ai/claude-code/install.cjs")
    install_from_npm(ACP_PREFIX, ACP_PACKAGES, "opencode-ai/postinstall.mjs")


def install_from_npm(prefix, packages, script=""):
    """`script` is the one install script that is needed: it links the binary for this platform."""
    prefix.mkdir(parents=True, exist_ok=True)
    with open(prefix / "installed", "a+") as record:
        fcntl.flock(record, fcntl.LOCK_EX)
        record.seek(0)
        if tuple(record.read().split()) == packages:
            return
        record.truncate(0)
        quiet = ["--no-audit", "--no-fund", "--loglevel=error"]
        npm = ["npm", "install", "--prefix", prefix, "--ignore-scripts", "--save-exact", *quiet]
        subprocess.run([*npm, *packages], check=True)
        if script:
            path = prefix / "node_modules" / script
            subprocess.run(["node", path.name], cwd=path.parent, check=True)
        print(*packages, file=record)
