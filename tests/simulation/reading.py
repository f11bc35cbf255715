"""Actions that read: Pages, unread mail, followers and barriers."""

import orjson
from trio_websocket import ConnectionClosed, wrap_client_stream

from moot.actors import Message
from moot.actors.kernel.nurseries import open_background
from moot.gateway.client.trio_streams import dial

from .clients import endpoint_of
from .model import check
from .writing import ROOM, TOPIC, someone_else


class ReaderDied(Exception):
    """It had fetched its mail, and had not yet written it out."""


async def hand_over(world, me, ids, ack):
    await world.pause((0, 0, 0.002, 0.03))
    if ids and world.strikes("readers", 0.3):
        world.note("fault", f"{me.name} dies before it has shown its mail")
        world.may_lag = True
        raise ReaderDied
    world.model.handed[me.name].update(ids)
    await ack()


async def take_page(world, me, fetch):
    model = world.model
    acked_before = set(model.acked[me.name])
    page = await fetch()
    messages = [*page.notices, *page.requests, *page.messages, *page.rooms]
    model.saw_unread(messages, acked_before)
    ids = [m.id for m in messages if model.is_shown_in(page.text, m)]
    written = [m.body.split()[0] for m in messages if m.body.startswith("#")]
    agree = len(ids) == len(messages) and {*model.numbers_shown_in(page.text)} == {*written}
    check(4, agree, f"its text and lists differ: {page}")
    if page.receipt:
        await hand_over(world, me, ids, lambda: me.ack_page(page.receipt))
        model.acked[me.name].update(ids)
    return page


async def read_page(world, me):
    return await take_page(world, me, me.page)


async def read_unread(world, me, topic):
    """Acks only some of what it read, so that the marks have holes."""
    model = world.model
    acked_before = set(model.acked[me.name])
    batch = await me.read(topic, limit=world.chance.choice([2, 100]))
    model.saw_unread(batch.messages, acked_before)
    if shown := [message for message in batch.messages if world.chance.random() < 0.7]:
        ids = [message.id for message in shown]
        await hand_over(world, me, ids, lambda: me.ack(topic, [m.seq for m in shown]))
        model.acked[me.name].update(ids)


async def read_topic(world, me):
    await read_unread(world, me, TOPIC)


async def read_inbox(world, me):
    if world.chance.random() < 0.5:  # while it blocks here, nothing else has to wake it
        await me.wait(["inbox:"], timeout=0.5)
    await read_unread(world, me, "inbox:")


async def read_room(world, me):
    await read_unread(world, me, f"room:{ROOM}")


async def wait_at_barrier(world, me):
    sender = someone_else(world, me)
    after = {TOPIC: world.model.heads.get(TOPIC, 0)}
    barrier = (sender, after[TOPIC])
    world.barriers.append(barrier)
    try:
        arrival = await me.wait([TOPIC], True, after, senders=[sender], barrier=True)
    finally:
        world.barriers.remove(barrier)
    check(6, arrival.status != "timeout", "a wait without a timeout timed out")


async def watch_inbox(world, me, name):
    """Waits for more mail than will ever come, so only its owner's deletion ends the wait."""
    world.watched_inboxes.append(name)
    try:
        await me.wait([f"inbox:{name}"], all=True, count=1_000_000)
    finally:
        world.watched_inboxes.remove(name)


class Follower:
    """Follows a stream for ever, slowly, and checks its order."""

    def __init__(self, world, stream):
        self.stream = stream
        self.cursor = 0
        self._world = world
        world.followers.append(self)

    def _take(self, message, missed):
        """`missed` is None where the client only logs it."""
        self._world.model.saw(message)
        skipped = message.seq - self.cursor - 1
        may_skip = self._world.plan.prunes and (missed in (None, skipped) or not self.cursor)
        in_order = skipped == 0 or (skipped > 0 and may_skip)
        check(3, in_order, f"{self.stream} went from {self.cursor} to {message.seq}")
        self.cursor = message.seq

    async def pull(self, me):
        async for message in me.subscribe(self.stream, all=True):
            self._take(message, None)
            await self._world.pause()

    async def be_pushed(self, name):
        while True:
            try:
                await self._subscribe(endpoint_of(self._world, name))
            except* (OSError, ConnectionClosed):
                self._world.note("follower", "has lost its connection")
            await self._world.pause((0.05, 0.3))

    async def _subscribe(self, endpoint):
        headers = [(b"Authorization", endpoint.authorization().encode())]
        params = {"topic": self.stream, "all": True, "after": self.cursor}
        call = {"jsonrpc": "2.0", "id": 1, "method": "msg.subscribe", "params": params}
        async with await dial(endpoint) as stream, open_background() as nursery:
            socket = await wrap_client_stream(
                nursery, stream, "localhost", "/v1", extra_headers=headers
            )
            await socket.send_message(orjson.dumps(call).decode())
            if "result" in orjson.loads(await socket.get_message()):
                await self._take_batches(socket)

    async def _take_batches(self, socket):
        missed = 0
        while (frame := orjson.loads(await socket.get_message()))["method"] == "msg.batch":
            self._world.note("follower", frame["params"])
            missed += frame["params"].get("missed", 0)
            for fields in frame["params"]["messages"]:
                self._take(Message(**fields), missed)
                missed = 0
            await self._world.pause()


async def follow(world, me):
    follower = Follower(world, TOPIC if "topics" in world.plan.themes else f"room:{ROOM}")
    await (follower.pull(me) if world.chance.random() < 0.5 else follower.be_pushed(me.name))
