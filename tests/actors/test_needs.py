"""The list of what needs a person, and the report around it."""

import pytest
import trio

from moot.actors import Exit
from tests.support.helpers import external, refused, settle


async def needs(runtime):
    return [(need.kind, need.session) for need in (await runtime.fleet_status()).needs_you]


async def crash(handle, launch):
    return Exit(3)


async def test_a_question_stands_until_it_is_answered(runtime):
    ann = await external(runtime, "ann")
    asked = await ann.request("operator", "Which branch?")
    await trio.sleep(90)
    [need] = (await runtime.fleet_status()).needs_you
    assert (need.kind, need.session, need.age, need.text) == (
        "question",
        "ann",
        90,
        "Which branch?",
    )
    assert need.command == f'moot msg respond {asked.request_id} "TEXT"'
    await runtime.respond(asked.request_id, "main")
    assert await needs(runtime) == []


async def test_each_entry_goes_with_its_cause(runtime, agents):
    ann = await external(runtime, "ann")
    await agents.add("frail", crash)
    asked = await ann.request("frail", "Go")
    await ann.set_state("needs-input")
    await runtime.notify("ann", "rm -rf", source="pr", author="eve")
    await settle()
    assert await needs(runtime) == [
        ("needs-input", "ann"),
        ("crashed", "frail"),
        ("stuck-wait", "ann"),
        ("jailed", "ann"),
    ]
    await ann.set_state("working")
    await runtime.reject(author="eve")
    await ann.cancel_request(asked.request_id)
    assert await needs(runtime) == [("crashed", "frail")]
    agents.scripts["frail"] = None
    await runtime.resume("frail")
    await settle()
    assert await needs(runtime) == []


@pytest.mark.slow
async def test_failures_are_listed_only_once_retries_have_not_helped(runtime, agents):
    async def refused_by_its_provider(handle, launch):
        return Exit(1, provider_error="rate-limit")

    async def out_of_memory(handle, launch):
        return Exit(127, "no memory", started=False, passing=True)

    await agents.add("limited", refused_by_its_provider, prompt="Go")
    await agents.add("starved", out_of_memory, prompt="Go")
    await settle()
    assert await needs(runtime) == []
    await trio.sleep(6 * 3600)
    assert await needs(runtime) == [("cannot-start", "starved"), ("provider-error", "limited")]
    before = [need.id for need in (await runtime.fleet_status()).needs_you]
    await trio.sleep(3600)
    assert [need.id for need in (await runtime.fleet_status()).needs_you] == before


async def test_a_dismissed_entry_stays_away_but_a_new_occurrence_is_listed(runtime, agents):
    ann = await external(runtime, "ann")
    await ann.set_state("needs-input")
    await agents.add("frail", crash, prompt="Go")
    await settle()
    waiting, crashed = (await runtime.fleet_status()).needs_you
    assert (await runtime.dismiss([waiting.id, "crashed"])).dismissed == (waiting.id, crashed.id)
    assert await needs(runtime) == []
    assert (await runtime.session("ann")).state == "needs-input"

    await ann.set_state("working")
    await ann.set_state("needs-input")
    await runtime.resume("frail")
    await settle()
    assert await needs(runtime) == [("needs-input", "ann"), ("crashed", "frail")]
    with refused("unknown-entry", crashed.id):
        await runtime.dismiss(["needs-input", crashed.id])
    assert len(await needs(runtime)) == 2


async def test_only_the_operator_sees_or_dismisses(runtime):
    ann = await external(runtime, "ann")
    with refused("forbidden"):
        await ann.fleet_status()
    with refused("forbidden"):
        await ann.dismiss(["crashed"])


async def test_it_tells_who_does_what_and_what_finished(runtime, agents):
    async def answer(handle, launch):
        await handle.send("operator", "Shipped.")

    lead, aide = await external(runtime, "lead"), await external(runtime, "aide")
    await agents.add("early", answer, prompt="Go")
    await trio.sleep(7200)
    await agents.add("late", answer, prompt="Go")
    await lead.request("aide", "Review the diff")
    await aide.set_state("working")
    await trio.sleep(60)

    status = await runtime.fleet_status(since=3600)
    assert [(w.session, w.state, w.age, w.task, w.waiting_on) for w in status.working] == [
        ("lead", "awaiting", 7260, "", ("aide",)),
        ("aide", "working", 60, "Review the diff", ()),
    ]
    assert [(f.session, f.outcome, f.text) for f in status.finished] == [
        ("late", "idle", "Shipped.")
    ]
    assert [f.session for f in (await runtime.fleet_status()).finished] == ["late", "early"]
    assert status.unread == 2


async def test_a_failed_task_is_one_entry_until_it_is_retried_or_dismissed(runtime, agents):
    agents.scripts |= {f"night-{number}": crash for number in range(1, 6)}
    await runtime.register(name="lead", conversation="talk")
    await runtime.create_queue("night", command=["true"], attempts=2, parent="lead")
    [id] = (await runtime.add_tasks("night", "Build it")).request_ids
    await trio.sleep(60)
    status = await runtime.fleet_status()
    [need] = status.needs_you
    assert (need.kind, need.session, need.text) == ("failed-task", "night-2", "Build it")
    assert (need.request_id, need.command) == (id, "moot queue retry night 1")
    assert ([(q.name, q.failed) for q in status.queues], status.finished) == ([("night", 1)], ())
    assert (await runtime.session("lead")).unread == 0
    assert (await runtime.fleet_status(since=30)).queues == ()

    await runtime.dismiss([need.id])
    assert await needs(runtime) == []
    await runtime.call("queue.retry", {"request_id": id})
    await trio.sleep(60)
    assert await needs(runtime) == [("failed-task", "night-4")]


async def test_a_queue_that_nobody_takes_from_is_one_entry(runtime):
    await runtime.create_queue("chores")
    for task in ("Sweep", "Dust"):
        await runtime.add_tasks("chores", task)
    await trio.sleep(60)
    [need] = (await runtime.fleet_status()).needs_you
    assert (need.kind, need.command) == ("stuck-queue", "moot queue show chores")
    await runtime.call("queue.take", {"name": "chores"})
    assert await needs(runtime) == []


async def test_commands_reach_another_project_from_where_they_are_typed(runtime, agents):
    await agents.add("frail", crash, prompt="Go")
    await runtime.init_project("/srv/shop")
    shop = await runtime.in_project("shop")
    await (await external(shop, "ann")).set_state("needs-input")
    await settle()
    for viewer, names in ((runtime, ["shop::ann", "frail"]), (shop, ["ann", "default::frail"])):
        found = (await viewer.fleet_status()).needs_you
        assert [need.session for need in found] == [n.command.split()[-1] for n in found] == names


async def test_a_view_gets_what_each_entry_is_about_and_the_dismissed_that_stand(runtime, agents):
    ann = await external(runtime, "ann")
    await agents.add("frail", crash)
    asked = await ann.request("frail", "Go")
    jailed = await runtime.notify("ann", "rm -rf", source="pr", author="eve")
    await settle()
    await runtime.dismiss(["stuck-wait", "crashed"])
    listed = await runtime.needs()
    assert [(need.jailed_id, listed.total) for need in listed.needs_you] == [(jailed.id, 1)]
    assert [(n.request_id, n.to_resume) for n in listed.dismissed] == [(asked.request_id, "frail")]


async def test_only_the_operator_cancels_a_request_for_its_asker_who_is_told(runtime):
    ann, bob = await external(runtime, "ann"), await external(runtime, "bob")
    id = (await ann.request("bob", "Go")).request_id
    with refused("forbidden"):
        await bob.cancel_request(id, for_asker=True)
    with refused("forbidden"):
        await runtime.cancel_request(id)
    await runtime.cancel_request(id, for_asker=True)
    [told] = (await ann.read("inbox:")).messages
    assert told.body == f"The operator cancelled {id}. bob will not answer it."
    assert (await ann.wait_requests([id])).outcomes[0].status == "cancelled"


async def test_a_question_that_the_operator_answers_is_read_and_other_mail_is_not(runtime):
    ann = await external(runtime, "ann")
    await ann.send("operator", "earlier")
    await runtime.respond((await ann.request("operator", "Which branch?")).request_id, "main")
    await runtime.approve((await ann.ask_approval("Bash", "{}")).request_id)
    assert [message.body for message in (await runtime.read("inbox:")).messages] == ["earlier"]
