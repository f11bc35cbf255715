"""How a host tells the daemon that it is up."""

import os

from ...actors.base.home import Home


def say_it_is_up(home: Home) -> None:
    """It lets go of its first stderr, which the daemon reads to the end, and uses the log."""
    with open(home.daemon_log, "a") as log:
        os.dup2(log.fileno(), 2)
