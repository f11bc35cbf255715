"""One run of an agent. It answers its requests, and publishes beats while it works on each.

It outlasts any outage and ignores SIGTERM, so a run that was replaced tries to act again.
"""

import os
import random
import signal
import sys
import time
import traceback
from itertools import count
from pathlib import Path

from moot.gateway.client.endpoint import Endpoint
from moot.storage.errors import MootError

from .journal import Journal
from .persistent import Persistent

BEATS = "beats"
_BEAT_SECONDS = 0.3
_REPLACED = ("unauthorized", "not-holder")


def _work(link, journal):
    run = journal.name
    for request in link.call("request.list", {})["requests"]:
        session, id = request["target_name"], request["id"]
        beats = random.Random(id).randint(2, 4)
        for number in count():
            if number >= beats and not _must_linger(journal, session):
                break
            body = f"{session} {id} {run} {number}"
            journal.note("trying", body)
            receipt = link.call("msg.pub", {"topic": BEATS, "body": body, "key": body})
            journal.note("sent", BEATS, receipt["seq"], receipt["id"], body)
            time.sleep(_BEAT_SECONDS)
        link.call("msg.respond", {"request_id": id, "body": run, "key": f"{id} {run}"})
        journal.note("answered", id, run)


def _must_linger(journal, session):
    """Before a fault of this host, the soak has its runs go on, so that it meets them at work."""
    try:
        (lingerers_of(journal.folder, os.uname().nodename) / session).touch()
    except FileNotFoundError:
        return False
    return True


def lingerers_of(journals, host):
    return Path(journals).with_name(f"lingering-on-{host}")


def main(folder):
    journal = Journal(folder, f"run-{os.uname().nodename}-{os.urandom(5).hex()}")
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.stdin.read()
    try:
        _work(Persistent(Endpoint.from_environment(), journal), journal)
    except Exception as error:
        is_replaced = isinstance(error, MootError) and error.code in _REPLACED
        journal.note("refused" if is_replaced else "crash", traceback.format_exc())
        raise


if __name__ == "__main__":
    main(sys.argv[1])
