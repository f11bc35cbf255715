"""Installs the pinned agent CLIs under `.cache/`, where only these tests look for them."""

import fcntl
import subprocess
from pathlib import Path

PACKAGES = (
    "@anthropic-ai/claude-code@2.1.358",
    "@openai/codex@0.177.3",
    "@google/gemini-cli@0.72.0",
)
ROOT = Path(__file__).resolve().parents[2]
PREFIX = ROOT / ".cache" / "agents"
BIN = PREFIX / "node_modules" / ".bin"


def install():
    PREFIX.mkdir(parents=True, exist_ok=True)
    with open(PREFIX / "installed", "a+") as record:
        fcntl.flock(record, fcntl.LOCK_EX)
        record.seek(0)
        if tuple(record.read().split()) == PACKAGES:
            return
        record.truncate(0)
        quiet = ["--no-audit", "--no-fund", "--loglevel=error"]
        npm = ["npm", "install", "--prefix", PREFIX, "--ignore-scripts", "--save-exact", *quiet]
        subprocess.run([*npm, *PACKAGES], check=True)
        # The one install script that is needed: it links the binary for this platform.
        claude = PREFIX / "node_modules" / "@anthropic-ai" / "claude-code"
        subprocess.run(["node", "install.cjs"], cwd=claude, check=True)
        print(*PACKAGES, file=record)
