"""Actions around requests: asking, waiting, answering and returning."""

from contextlib import contextmanager, nullcontext

import trio

from moot.actors import MootError

from .clients import OPERATOR
from .model import check
from .reading import hand_over
from .writing import confirm_delivery, someone_else, tolerating, writing

_TIMEOUTS = (None, None, 0.004, 2)


async def ask(world, me):
    chance = world.chance
    with writing(world, refusals=["forbidden", "too-deep", "too-many-children"]) as outgoing:
        if me.name == OPERATOR or chance.random() < 0.2:
            asked = await me.delegate(
                outgoing.body, command=["work"], name=f"hand-{world.new_id()}"
            )
            world.names.append(asked.session)
        else:
            revive = chance.random() < 0.3
            asked = await me.request(someone_else(world, me), outgoing.body, revive)
        outgoing.to = asked.session
        outgoing.quiet = asked.delivery.path == "quiet"
        world.model.confirm(outgoing)
    if outgoing.refused or chance.random() < 0.25:
        return
    outcome = await wait_for(world, me, [asked.request_id], chance.choice(_TIMEOUTS))
    if outcome is None and chance.random() < 0.5:
        world.model.cancelled.add(asked.request_id)
        stops_its_child = world.model.attempting("stop", asked.session)
        with (
            stops_its_child if asked.session.startswith("hand-") else nullcontext(),
            tolerating("request-closed"),
            _unless_pruned(world),
        ):
            await me.cancel_request(asked.request_id)


def _if_pruned(world):
    """A closed request goes with its last message, and so with a deleted session's inbox."""
    return ["unknown-request"] * bool(world.plan.prunes or world.model.doomed)


@contextmanager
def _unless_pruned(world):
    """It looks when the error comes, since the deletion may begin during the wait."""
    try:
        yield
    except MootError as error:
        if error.code not in _if_pruned(world):
            raise


async def gather(world, me):
    """Waits on all its open requests at once, as `msg request --wait A B --any` does."""
    if ids := [r.id for r in (await me.requests()).requests if r.asker_name == me.name]:
        await wait_for(world, me, ids, None)


async def wait_for(world, me, ids, timeout):
    """Follows the guidance of each notice. Returns the last outcome, or None after a timeout."""
    with _unless_pruned(world):
        while outcomes := await _wait_once(world, me, ids, timeout):
            final = [o for o in outcomes if not await _goes_on_after(world, me, o.notice)]
            if final:
                return final[0]
    return None


async def _goes_on_after(world, me, notice):
    if notice and notice.reason == "deadlock" and me.name not in world.plan.deaf:
        await respond(world, me, notice.request.request_id)
        return True
    return notice and notice.trust == "advisory"


async def _wait_once(world, me, ids, timeout):
    model, began = world.model, trio.current_time()
    world.blocked_on += ids
    try:
        result = await me.wait_requests(ids, timeout=timeout)
    finally:
        for id in ids:
            world.blocked_on.remove(id)
    if not result.outcomes:
        waited = trio.current_time() - began
        check(6, timeout and waited > timeout - 1e-6, f"the wait on {ids} ended without a reason")
        world.may_lag = True  # an outcome that came just too late stays claimed for a while
        return ()
    questions = [o.notice.request for o in result.outcomes if o.notice and o.notice.request]
    for question in questions:
        model.saw(question)
    for outcome in result.outcomes:
        model.check_outcome(outcome, me.name)
        model.outcomes[me.name].add(outcome.request_id)
    await hand_over(world, me, [q.id for q in questions], lambda: me.ack_page(result.receipt))
    return result.outcomes


async def respond(world, me, id):
    with writing(world, refusals=["request-closed", *_if_pruned(world)]) as outgoing:
        world.model.answers[id].append(outgoing.body)
        confirm_delivery(world, outgoing, await me.respond(id, outgoing.body))


async def answer_everything(world, me):
    if "requests" in world.plan.themes:
        for request in (await me.requests()).requests:
            if request.target_name == me.name:
                await respond(world, me, request.id)


async def return_to_worker(world, me):
    stay = world.chance.random() < 0.3
    with (
        world.model.attempting("await" if stay else "return", me.name),
        writing(world) as outgoing,
    ):
        world.model.returns.append(outgoing.body)
        returned = await me.return_(outgoing.body, stay)
        outgoing.to = returned.to
        outgoing.quiet = "loop guard" in returned.warning
        world.model.confirm(outgoing)
