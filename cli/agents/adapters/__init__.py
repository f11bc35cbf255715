"""One adapter for each kind of agent: its permissions, its model and the calls it was refused."""

from .adapter import Adapter
from .claude import Claude
from .codex import Codex
from .gemini import Gemini

# The agent CLIs, by the names of their programs. `acp.py` serves any agent that speaks ACP.
ADAPTERS: dict[str, type[Adapter]] = {"claude": Claude, "codex": Codex, "gemini": Gemini}
