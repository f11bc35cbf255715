"""The environment that tells a run who it is."""

import os

from ...actors.base.home import Home
from ...gateway.client.variables import unhidden_copies
from .environment import is_of_the_caller, is_of_the_terminal, without_identity


def environment_of(home: Home, url: str, session_id: str, name: str, token: str) -> dict[str, str]:
    from ...actors.credentials import without_credentials  # a run's host never needs to load it

    identity = {
        "MOOT_HOME": home.path,
        "MOOT_SESSION_ID": session_id,
        "MOOT_SESSION_NAME": name,
        "MOOT_TOKEN": token,
        **({"MOOT_URL": url} if url else {}),
    }
    return without_credentials(without_identity()) | identity | unhidden_copies(identity)


def set_for_this_host() -> dict[str, str]:
    """What a host adds to its spec's variables: who the run is, and the terminal that tmux made.

    The rest of its environment is the daemon's.
    """
    return {
        name: value
        for name, value in os.environ.items()
        if name == "MOOT_HOME" or is_of_the_caller(name) or is_of_the_terminal(name)
    }
