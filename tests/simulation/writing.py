"""Actions that store a message."""

from contextlib import contextmanager

from moot.actors import MootError

from .clients import OPERATOR
from .model import HOSTILE, Broken, check

TOPIC = "work/news"
ROOM = "hall"


@contextmanager
def tolerating(*codes):
    try:
        yield
    except MootError as error:
        if error.code not in codes:
            raise


@contextmanager
def writing(world, text="", quiet=False, refusals=()):
    """Yield an outgoing message for the block to write and confirm."""
    hostile = HOSTILE if world.chance.random() < 0.15 else ""
    outgoing = world.model.draft(text + hostile, quiet)
    with tolerating(*refusals):
        yield outgoing
    outgoing.refused = not outgoing.confirmed


def someone_else(world, me):
    return world.chance.choice([name for name in world.names if name != me.name])


async def publish(world, me):
    with writing(world) as outgoing:
        world.model.confirm(outgoing, await me.pub(TOPIC, outgoing.body))


async def publish_again(world, me):
    """Repeats a write that has succeeded, perhaps after a restart."""
    with world.clock.using_a_key():
        await _publish_again(world, me, world.new_id())


async def _publish_again(world, me, key):
    with writing(world) as outgoing:
        first = await me.pub(TOPIC, outgoing.body, key=key)
        world.model.confirm(outgoing, first)
    await world.pause()
    check(2, await me.pub(TOPIC, outgoing.body, key=key) == first, f"{outgoing} is stored twice")
    with tolerating("key-reused"):
        await me.pub(TOPIC, "other content", key=key)
        raise Broken(2, f"the key of {outgoing} was taken with other content")


async def send(world, me):
    quiet, revive = world.chance.random() < 0.15, world.chance.random() < 0.4
    with writing(world, quiet=quiet, refusals=["forbidden"]) as outgoing:
        sent = await me.send(someone_else(world, me), outgoing.body, quiet=quiet, revive=revive)
        confirm_delivery(world, outgoing, sent)


def confirm_delivery(world, outgoing, sent):
    outgoing.quiet |= sent.delivery.path == "quiet"
    world.model.confirm(outgoing, sent)


async def post(world, me):
    with writing(world, world.chance.choice(["", f"@{someone_else(world, me)} "])) as outgoing:
        posted = await me.post(ROOM, outgoing.body)
        outgoing.quiet = bool(posted.warning)
        world.model.confirm(outgoing, posted)


async def change_membership(world, me):
    if me.name == OPERATOR:
        await me.append_context(ROOM, "a line")
    elif world.chance.random() < 0.3:
        with tolerating("not-a-member"):
            await me.leave(ROOM)
    else:
        await join(world, me)


async def join(world, me):
    with world.model.attempting("join", me.name):
        await me.join(ROOM, world.chance.choice(["all", "all", "mentions", "mute"]))
