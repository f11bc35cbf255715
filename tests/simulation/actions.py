"""What agents and people do, by theme, and the operator's own verbs."""

from contextlib import suppress

from . import asking, jailing, reading, writing
from .clients import OPERATOR, SessionGone, open_client
from .writing import confirm_delivery, someone_else, tolerating


async def stop(world, me):
    name = someone_else(world, me)
    with world.model.attempting("stop", name):
        await me.stop(name)


async def kill(world, me):
    name = someone_else(world, me)
    with world.model.attempting("kill", name):
        await me.kill(name)


async def delete(world, me):
    asked = [request.target_name for request in (await me.requests(all=True)).requests]
    name = world.chance.choice([someone_else(world, me), *asked * 3])
    if name not in world.names:  # the delegation that made it has not returned yet
        return
    world.nursery.start_soon(_watch_inbox, world, name)
    with world.model.attempting("kill", name):
        await me.kill(name)
    await world.pause()
    world.model.doomed.add(name)
    with tolerating("session-alive"):
        await me.delete_session(name)
        world.model.deleted.add(name)


async def _watch_inbox(world, name):
    await world.pause()
    with suppress(SessionGone):
        async with open_client(world, OPERATOR) as me:
            await reading.watch_inbox(world, me, name)


async def end_process(world, me):
    """An agent that was started by hand exits, and may be started again."""
    name = world.chance.choice([n for n, kind in world.plan.sessions.items() if kind == "pager"])
    world.note(name, "loses its process")
    world.pids.end(name)
    await world.pause()
    if world.chance.random() < 0.5 and "deletions" not in world.plan.extras:
        await me.register(name=name, pid=world.pids.start(name))
        world.agents.was_resumed(name)


async def resume(world, me):
    name = someone_else(world, me)
    with tolerating("already-running"):
        await me.resume(name)
    world.agents.was_resumed(name)


async def interrupt(world, me):
    name = someone_else(world, me)
    with world.model.attempting("interrupt", name), writing.writing(world) as outgoing:
        confirm_delivery(world, outgoing, await me.interrupt(name, outgoing.body))


async def report_state(world, me):
    """As a hook does, which may come late."""
    name = someone_else(world, me)
    with tolerating("session-ended"):
        state = world.chance.choice(["working", "needs-input"])
        await me.set_state(state, name)
        await world.pause()
        error = world.chance.choice(["", "", "overloaded"])
        world.may_lag |= bool(error)  # its back-off may end just as the audit begins
        await me.set_state("awaiting", name, error)


async def check_mail(world, me):
    await world.chance.choice([reading.read_page, reading.read_inbox])(world, me)
    if world.plan.sessions.get(me.name) != "headless":  # only a headless session gets reminders
        await asking.answer_everything(world, me)


async def prune(world, me):
    await me.reload()


_ANYONE = {
    "topics": [writing.publish, writing.publish, writing.publish_again, reading.read_topic],
    "mail": [writing.send, writing.send, writing.send, check_mail, check_mail],
    "requests": [*[asking.ask] * 4, asking.gather],
    "rooms": [writing.post, writing.post, writing.change_membership, reading.read_room],
    "control": [writing.send],
}
# These may never return, or are beyond a session's rights.
_OPERATOR = {
    "topics": [reading.follow, reading.wait_at_barrier],
    "rooms": [reading.follow],
    "control": [stop, stop, kill, kill, resume, resume, interrupt, report_state],
    "deletions": [delete, delete],
    "pids": [end_process, end_process],
    "jail": [jailing.notify_as_a_stranger] * 3,
}


def _choose(world, table):
    themes = (*world.plan.themes, *world.plan.extras)
    return [action for theme in themes for action in table.get(theme, ())]


async def act(world, me):
    with suppress(SessionGone):
        await world.chance.choice(_choose(world, _ANYONE))(world, me)


def choose_command(world):
    """What a person does next, and as whom."""
    anyone = _choose(world, _ANYONE)
    action = world.chance.choice(
        anyone + _choose(world, _OPERATOR) + [prune] * 2 * world.plan.prunes
    )
    names = [OPERATOR, *world.plan.sessions] if action in anyone else [OPERATOR]
    return world.chance.choice(names), action
