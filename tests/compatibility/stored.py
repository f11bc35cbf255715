"""A small database of each format, and what the release that wrote it read from it."""

import gzip
import json
from pathlib import Path

import trio

from moot.actors import Exit
from moot.storage.schema import MIGRATIONS
from tests.support.virtual import Agents, open_virtual

FOLDER = Path(__file__).parent


def sample_of(version):
    return FOLDER / f"format-{version}.db.gz", FOLDER / f"format-{version}.json"


async def fill(runtime, agents):
    """Leaves something in every table, and returns the calls that show it."""

    async def crash(_handle, _launch):
        return Exit(3)

    lead = await agents.add("lead", lambda *_: trio.sleep_forever(), prompt="Lead the work")
    await agents.add("crashed", crash, parent="lead", command=["false"], cwd="/srv", env=["A=b"])
    await runtime.new_session("peer", title="Peer née 同僚")
    peer = await runtime.acting_as("peer")
    root = await peer.pub("review/a", "first\r\n\x1b[1m😀", reply_to="review/b", no_reply=True)
    await lead.pub("review/a", "second", thread_id=root.id)
    await lead.pub("review/a", "third", key="kept")
    await peer.ack("review/a", seqs=[1, 3])
    answered = await peer.request("lead", "Ready?")
    await lead.respond(answered.request_id, "Yes")
    pending = await peer.request("crashed", "And you?")
    await runtime.create_room("Plan", "The plan")
    await peer.join("plan", "mentions")
    await lead.post("plan", "@peer look")
    await lead.append_context("plan", "one two")
    await lead.edit_context("plan", "two", "three")
    jailed = await runtime.notify("peer", "untrusted", "pr", author="stranger")
    await runtime.init_project("/srv/shop")
    await runtime.set_budget("lead", "5usd")
    await runtime.create_queue("night")
    await runtime.add_tasks("night", "done\nheld\nwaiting", lines=True)
    await peer.take_task("night")
    await peer.respond((await runtime.queue("night")).tasks[0].request_id, "Done")
    await peer.take_task("night")
    await peer.schedule(to="lead", body="later", delay=86400)
    await peer.watch_session("lead")
    await runtime.new_session("careful")
    await (await runtime.acting_as("careful")).ask_approval("Bash", '{"command": "make"}')
    await peer.pub("traced", "with meta", meta={"traceparent": "00-01"})
    await peer.request("lead", "In a thread?", thread_id="release")
    await runtime.call("token.create", {"name": "ci", "role": "notifier"})
    await runtime.call("session.new", {"name": "remote", "command": ["true"], "host": "gpu1"})
    await runtime.call("session.new", {"name": "leased", "lease": 3600})
    await trio.sleep(5)
    return [
        ["operator", "token.list", {}],
        ["operator", "host.list", {}],
        ["operator", "msg.read", {"topic": "traced"}],
        ["operator", "project.list", {}],
        ["operator", "queue.show", {"name": "night"}],
        ["operator", "approval.list", {}],
        ["peer", "msg.scheduled", {}],
        ["lead", "msg.pub", {"topic": "review/a", "body": "third", "key": "kept"}],
        ["operator", "session.list", {}],
        ["operator", "msg.read", {"topic": "review/a"}],
        ["operator", "msg.search", {"words": "second"}],
        ["operator", "jail.show", {"id": jailed.id}],
        ["operator", "room.context.show", {"room": "plan", "revision": 1}],
        ["operator", "room.context.show", {"room": "plan"}],
        ["operator", "room.context.history", {"room": "plan"}],
        ["peer", "msg.read", {"topic": "review/a"}],
        ["peer", "msg.list", {}],
        ["peer", "room.list", {}],
        ["peer", "request.list", {}],
        ["peer", "request.wait", {"request_ids": [answered.request_id, pending.request_id]}],
        ["peer", "msg.pub", {"topic": "review/a", "body": "next"}],
    ]


async def replay(home, version, calls):
    (home / "moot.db").write_bytes(gzip.decompress(sample_of(version)[0].read_bytes()))
    async with open_virtual(home) as runtime:
        return [await (await runtime.acting_as(who)).call(*call) for who, *call in calls]


async def store_current_format(scratch):
    database, expectations = sample_of(len(MIGRATIONS))
    if database.exists():
        return
    agents = Agents()
    async with open_virtual(scratch / "written", agents) as agents.runtime:
        calls = await fill(agents.runtime, agents)
    database.write_bytes(gzip.compress((scratch / "written/moot.db").read_bytes(), mtime=0))
    results = await replay(scratch, len(MIGRATIONS), calls)
    results[-1] = {"seq": results[-1]["seq"]}  # the rest of a new message depends on the time
    lines = [json.dumps([call, result]) for call, result in zip(calls, results, strict=True)]
    expectations.write_text("[\n" + ",\n".join(lines) + "\n]\n")
