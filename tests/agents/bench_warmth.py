"""Times a send until the mock model is asked, for a warm ACP agent beside a cold one."""

import json
import queue
import time
from statistics import median

from tests.support.waiting import eventually

from .model import decide, say
from .peers import PEERS, each_peer, runners

_ROUNDS = 3
_KEEP_WARM = {"warm": "10m", "cold": "10ms"}


@each_peer
def test_warm_beside_cold(moot, model, agent):
    command = json.dumps(PEERS[agent].command)
    moot.configure(
        "\n".join(
            f'[agents.{name}]\nprotocol = "acp"\ncommand = {command}\nkeep_warm = "{keep_warm}"'
            for name, keep_warm in _KEEP_WARM.items()
        )
    )
    operator = moot.client()
    asked_at = queue.Queue()

    def seconds_to_reach(name):
        model.script(agent, decide(lambda _: asked_at.put(time.monotonic()) or say("Done.")))
        sent_at = time.monotonic()
        operator.send(name, "A note.")
        seconds = asked_at.get(timeout=120) - sent_at
        eventually(lambda: not operator.session(name).unread and len(runners(moot)) == 1)
        time.sleep(2)  # mail that follows sooner would wait for the rest of its burst
        return seconds

    for name in _KEEP_WARM:
        moot("session", "new", name, "--agent", name)
        seconds_to_reach(name)
    rounds = [[seconds_to_reach(name) for name in _KEEP_WARM] for _ in range(_ROUNDS)]
    warm, cold = (median(times) * 1000 for times in zip(*rounds, strict=True))
    print(f"\n| {agent} | {warm:,.0f} ms | {cold:,.0f} ms | {warm / cold:.3f} |")
