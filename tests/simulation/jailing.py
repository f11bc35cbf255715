"""Actions around the jail."""

from moot.actors import MootError

from .model import check
from .writing import confirm_delivery, someone_else, tolerating


async def notify_as_a_stranger(world, me):
    """Up to two verdicts follow, of which only the first may have an effect."""
    chance, name, outgoing = world.chance, someone_else(world, me), world.model.draft()
    outgoing.jailed, outgoing.thread_id = True, chance.choice(["", "pr-7"])
    notified = await me.notify(name, outgoing.body, "pr", "stranger", outgoing.thread_id)
    for verdict in chance.choices([_release, _release, _reject], k=chance.randrange(3)):
        await world.pause()
        try:
            with tolerating(*["already-released"] * outgoing.confirmed):
                await verdict(world, me, notified.id, outgoing)
        except MootError as error:
            may_be_gone = outgoing.refused or world.plan.max_age or name in world.model.doomed
            check(1, error.code == "unknown-jailed" and may_be_gone, f"{outgoing} got: {error}")


async def _release(world, me, id, outgoing):
    outgoing.jailed = False
    [sent] = (await me.release(id)).released
    confirm_delivery(world, outgoing, sent)


async def _reject(_world, me, id, outgoing):
    await me.reject(id)
    outgoing.refused = True
