"""What a session and a queue do about each kind of failure, on the virtual clock."""

import json

import pytest
import trio

from moot.actors import Exit
from moot.actors.attention import alerts
from moot.actors.queues import suspensions
from tests.support.helpers import bodies, configure, external, outcome_of
from tests.support.virtual import EPOCH
from tests.support.virtual_hosts import handle_with

from .workers import Workers, echo

HOUR = 3600
WORDS = "The agent's own words"
EXPIRED = Exit(1, provider_error="authentication-failed", failure="account", last_words=WORDS)
LIMITED = Exit(1, failure="usage-limit", resets_at=EPOCH + 3 * HOUR, last_words=WORDS)
OVERLOADED = Exit(1, provider_error="server-error", last_words=WORDS)
BROKEN = Exit(127, failure="workers", last_words=WORDS)
TOO_LONG = Exit(1, "its prompt is too long", failure="task", last_words=WORDS)
CRASHED = Exit(1, last_words=WORDS)


@pytest.fixture
def agents():
    return Workers()


@pytest.fixture
def sent(monkeypatch):
    """The alerts about needs that a command has been given."""
    sent = []

    async def take(command, stdin):
        if (alert := json.loads(stdin))["needs_you"]:
            sent.append(alert["body"])
        return 0

    monkeypatch.setattr(alerts, "_run", take)
    return sent


def failing(exit, *, until=float("inf"), only=""):
    """Return a worker that ends with `exit` until a time, at the tasks that start with `only`."""

    async def work(handle, task, number):
        if trio.current_time() < until and task.excerpt.startswith(only):
            await trio.sleep(0.1)
            return exit
        return await echo(handle, task, number)

    return work


async def night(runtime, bodies, **settings):
    await runtime.create_queue("q", **{"agent": "claude"} | settings)
    return (await runtime.add_tasks("q", "\n".join(bodies), lines=True)).request_ids


def numbered(count, stem="good"):
    return [f"{stem} {number}" for number in range(count)]


async def attempts_by_state(runtime):
    assert (await runtime.wait_queue("q", timeout=4 * HOUR)).status == "settled"
    return {(t.excerpt.split()[0], t.state, t.attempts) for t in (await runtime.queue("q")).tasks}


async def needs(handle):
    return (await handle.fleet_status()).needs_you


async def viewer_of(runtime):
    return await handle_with(runtime, (await runtime.create_token("wall", "viewer")).token)


# Sessions


async def session_that_fails(runtime, agents, exit, until):
    async def run(handle, launch):
        if trio.current_time() < until:
            return exit
        await handle.respond((await handle.requests()).requests[0].id, "done")
        return Exit()

    await agents.add("coder", run, command=["code"])
    return (await runtime.request("coder", "Work")).request_id


async def test_a_session_waits_for_its_usage_limit_to_reset(runtime, agents):
    id = await session_that_fails(runtime, agents, LIMITED, until=3 * HOUR)
    notice = (await outcome_of(runtime, id)).notice
    assert (notice.reason, notice.trust) == ("usage-limit", "advisory")
    assert "2027-01-15T11:00:00Z" in notice.detail
    [need] = await needs(runtime)
    assert (need.kind, WORDS in need.cause) == ("usage-limit", True)
    assert (await outcome_of(runtime, id)).answer == "done"
    assert (len(agents.launches), await needs(runtime)) == (2, ())


@pytest.mark.parametrize("resets_at", [0, EPOCH - 60, EPOCH + 9000 * HOUR, float("nan")])
async def test_a_limit_with_no_credible_reset_time_is_retried(runtime, agents, resets_at):
    exit = Exit(1, failure="usage-limit", resets_at=resets_at)
    await session_that_fails(runtime, agents, exit, until=100)
    await trio.sleep(400)
    assert (len(agents.launches), (await runtime.session("coder")).failure) == (3, "")


async def test_a_refused_account_stops_a_session_until_it_is_resumed(runtime, agents, sent):
    await configure(runtime, '[alerts]\ncommand = ["page-me"]')
    id = await session_that_fails(runtime, agents, EXPIRED, until=HOUR)
    notice = (await outcome_of(runtime, id)).notice
    assert (notice.reason, notice.trust) == ("account-error", "accurate")
    await trio.sleep(59)
    assert [(WORDS in body, "moot session resume coder" in body) for body in sent] == [(True, True)]
    await trio.sleep(HOUR)
    assert (len(agents.launches), len(sent), len(await needs(runtime))) == (1, 1, 1)
    await runtime.resume("coder")
    assert (await outcome_of(runtime, id)).answer == "done"


async def test_a_session_outlasts_a_broken_agent(runtime, agents):
    id = await session_that_fails(runtime, agents, BROKEN, until=30)
    assert (await outcome_of(runtime, id)).notice.reason == "agent-broken"
    assert (await outcome_of(runtime, id)).answer == "done"


async def test_a_conversation_that_cannot_go_on_ends_its_session(runtime, agents):
    await session_that_fails(runtime, agents, TOO_LONG, until=HOUR)
    await trio.sleep(3600)
    session = await runtime.session("coder")
    assert (session.reason, session.failure, session.runs) == ("exited", "task", 1)
    assert session.cause == f"its prompt is too long. It said: “{WORDS}”"


async def test_a_turn_that_cannot_go_on_is_not_repeated(runtime):
    agent = await external(runtime, "agent")
    await agent.set_state("awaiting", error="prompt-too-long", last_words=WORDS)
    await trio.sleep(HOUR)
    [need] = await needs(runtime)
    assert (need.kind, WORDS in need.cause, await bodies(agent)) == ("needs-input", True, [])


# Queues


async def test_oversized_tasks_use_their_attempts_and_the_rest_go_on(runtime, agents):
    agents.work = failing(TOO_LONG, only="big")
    await night(runtime, [*numbered(4, "big"), *numbered(20)])
    assert await attempts_by_state(runtime) == {("big", "failed", 3), ("good", "done", 1)}
    assert trio.current_time() < 10


@pytest.mark.parametrize("exit", [BROKEN, Exit(127), CRASHED], ids=["known", "127", "1"])
@pytest.mark.parametrize(("count", "workers"), [(20, 4), (3, 4), (5, 1)])
async def test_workers_that_are_broken_for_a_while_cost_no_attempt(
    runtime, agents, exit, count, workers
):
    agents.work = failing(exit, until=35)
    first, *_ = await night(runtime, numbered(count), workers=workers)
    assert (await outcome_of(runtime, first)).answer == "GOOD 0"  # and no notice that it gave up
    assert await attempts_by_state(runtime) == {("good", "done", 1)}
    assert len(agents.tried) <= count + 24


@pytest.mark.parametrize("exit", [BROKEN, CRASHED], ids=["known", "suspected"])
async def test_workers_that_stay_broken_fail_no_task_and_hang_no_wait(runtime, agents, exit):
    agents.work = failing(exit, until=HOUR)
    await night(runtime, numbered(9), workers=9)
    assert (await runtime.wait_queue("q")).status == "stuck"
    assert [need.kind for need in await needs(runtime)] == ["agent-broken"]
    await trio.sleep(HOUR + 600)
    assert await attempts_by_state(runtime) == {("good", "done", 1)}


@pytest.mark.parametrize(("bad", "good"), [(3, 0), (4, 20), (10, 20)])
@pytest.mark.parametrize("are_first", [True, False])
async def test_tasks_that_kill_their_workers_fail_in_the_end(runtime, agents, bad, good, are_first):
    agents.work = failing(CRASHED, only="bad")
    bad = bad if are_first else min(bad, 7)  # more of them in a row leave no doubt of the workers
    await night(runtime, [*numbered(bad, "bad"), *numbered(good)][:: 1 if are_first else -1])
    assert await attempts_by_state(runtime) <= {("bad", "failed", 3), ("good", "done", 1)}


async def test_a_long_outage_costs_no_attempt_though_it_meets_more_tasks_than_are_remembered(
    runtime, agents, monkeypatch
):
    monkeypatch.setattr(suspensions, "_TASKS_REMEMBERED", 8)
    agents.work = failing(CRASHED, until=300)
    await night(runtime, numbered(10), workers=8)
    await trio.sleep(600)
    assert await attempts_by_state(runtime) == {("good", "done", 1)}


async def test_earlier_failures_of_another_kind_do_not_count_against_a_task(runtime, agents):
    async def work(handle, task, number):
        if task.excerpt == "quick" or number > 6:
            return await echo(handle, task, number)
        return await failing(OVERLOADED if number <= 3 else CRASHED)(handle, task, number)

    agents.work = work
    await night(runtime, numbered(3))
    for _ in range(2):  # each answer ends a suspension
        await trio.sleep(3)
        await runtime.add_tasks("q", "quick")
        await trio.sleep(3)
    assert await attempts_by_state(runtime) == {("good", "done", 1), ("quick", "done", 1)}


@pytest.mark.parametrize("turns", range(4))
async def test_a_worker_may_be_killed_just_as_it_fails(runtime, agents, nursery, turns):
    async def kill_soon(name):
        for _ in range(turns):
            await trio.lowlevel.checkpoint()
        await runtime.kill(name)

    async def work(handle, task, number):
        if number > 1:
            return await echo(handle, task, number)
        nursery.start_soon(kill_soon, task.target)
        return OVERLOADED

    agents.work = work
    await night(runtime, ["good"])
    assert ((await runtime.wait_queue("q")).queue.done, await needs(runtime)) == (1, ())


async def test_what_a_run_printed_is_no_error_report_for_an_alert(runtime, agents, sent):
    async def work(handle, task, number):
        await handle.set_state("awaiting", error="account")
        return CRASHED

    await configure(runtime, '[alerts]\ncommand = ["page-me"]')
    agents.work = work
    await night(runtime, ["task"])
    await trio.sleep(59)
    assert [("account-error" in body, WORDS in body) for body in sent] == [(True, False)]


async def test_a_crash_during_a_providers_back_off_does_not_show_broken_workers(runtime, agents):
    async def work(handle, task, number):
        if task.excerpt == "bad":
            await trio.sleep(2)
            return CRASHED
        if number == 1:
            return OVERLOADED
        await trio.sleep(60)
        return await echo(handle, task, number)

    agents.work = work
    await night(runtime, ["bad", "good"])
    assert await attempts_by_state(runtime) == {("bad", "failed", 3), ("good", "done", 1)}
    assert agents.tried.count("bad") == 3


async def test_a_task_with_a_single_attempt_is_not_run_again_after_a_crash(runtime, agents):
    agents.work = failing(CRASHED)
    await night(runtime, numbered(5), attempts=1)
    assert (await attempts_by_state(runtime), len(agents.tried)) == ({("good", "failed", 1)}, 5)


async def test_a_task_that_the_provider_always_fails_blocks_no_other(runtime, agents):
    agents.work = failing(OVERLOADED, only="bad")
    await night(runtime, ["bad", *numbered(20)], workers=1)
    assert await attempts_by_state(runtime) == {("bad", "failed", 3), ("good", "done", 1)}
    assert trio.current_time() < 200


async def test_a_member_is_not_kept_from_other_tasks_by_one_that_it_cannot_do(runtime, nursery):
    member = await external(runtime, "member")

    async def serve():
        while True:
            await member.set_state("awaiting")
            page = await member.arm()
            await member.ack_page(page.receipt)
            await member.set_state("working")
            for task in page.requests:
                if task.body == "bad":
                    await member.set_state("awaiting", error="server-error")
                    await trio.sleep(1)
                    await member.set_state("working")
                else:
                    await member.respond(task.request_id, "ok")

    await night(runtime, ["bad", "good"], agent="")
    await member.join_queue("q")
    nursery.start_soon(serve)
    assert await attempts_by_state(runtime) == {("bad", "failed", 3), ("good", "done", 1)}


async def test_a_queue_waits_for_its_usage_limit_to_reset(runtime, agents):
    agents.work = failing(LIMITED, until=3 * HOUR)
    await night(runtime, numbered(10))
    await trio.sleep(HOUR)
    queue = (await runtime.queue("q")).queue
    assert (queue.paused, queue.retry_at[:19]) == (False, "2027-01-15T11:00:01")
    assert await attempts_by_state(runtime) == {("good", "done", 1)}
    assert (len(agents.tried), (await runtime.queue("q")).queue.suspensions) == (14, ())


async def test_a_refused_account_pauses_a_queue_until_it_is_resumed(runtime, agents):
    agents.work = failing(EXPIRED, until=HOUR)
    await night(runtime, numbered(10))
    result = await runtime.wait_queue("q")
    assert (result.status, result.queue.paused) == ("stuck", True)
    await trio.sleep(HOUR)
    assert [(need.kind, need.command) for need in await needs(runtime)] == [
        ("account-error", "moot queue resume q")
    ]
    assert len(agents.tried) == 4
    await runtime.resume_queue("q")
    assert await attempts_by_state(runtime) == {("good", "done", 1)}
    assert await needs(runtime) == ()


async def test_a_worker_from_before_a_resume_does_not_pause_the_queue_again(runtime, agents):
    async def work(handle, task, number):
        if number > 1:
            return await echo(handle, task, number)
        await trio.sleep(1 if task.excerpt == "quick" else 20)
        return EXPIRED

    agents.work = work
    await night(runtime, ["quick", "slow"])
    await trio.sleep(10)
    await runtime.resume_queue("q")
    assert await attempts_by_state(runtime) == {("quick", "done", 1), ("slow", "done", 1)}


async def test_the_needs_of_one_kind_stand_together(runtime, agents):
    async def meet(exit, name):
        await agents.add(name, lambda *_: returning(exit), prompt="Go")

    async def returning(exit):
        return exit

    agents.work = failing(EXPIRED)
    await night(runtime, ["task"])
    await meet(EXPIRED, "expired")
    await meet(LIMITED, "limited")
    await trio.sleep(1)
    kinds = [need.kind for need in await needs(runtime)]
    assert kinds == ["account-error", "account-error", "usage-limit"]


async def test_a_task_at_which_its_agent_never_starts_fails_once_others_succeed(runtime, agents):
    agents.work = failing(BROKEN, only="bad")
    await night(runtime, ["bad", "good"], workers=1)
    assert await attempts_by_state(runtime) == {("bad", "failed", 3), ("good", "done", 1)}


async def test_a_worker_that_only_asks_a_question_is_quoted(runtime, agents):
    agents.work = failing(Exit(last_words="Which file do you mean?"))
    await night(runtime, ["vague"], attempts=1)
    await runtime.wait_queue("q")
    assert "Which file do you mean?" in (await runtime.queue("q")).tasks[0].cause


@pytest.mark.parametrize(
    ("exit", "kind", "seconds", "is_in_the_alert"),
    [
        (OVERLOADED, "provider-error", 600, True),
        (LIMITED, "usage-limit", 59, True),
        (EXPIRED, "account-error", 59, True),
        (TOO_LONG, "failed-task", 59, True),
        (BROKEN, "agent-broken", 59, False),  # whatever a program prints may be a secret
        (CRASHED, "failed-task", 59, False),
    ],
)
async def test_who_gets_the_agents_words(
    runtime, agents, sent, exit, kind, seconds, is_in_the_alert
):
    await configure(runtime, '[alerts]\ncommand = ["page-me"]')
    agents.work = failing(exit)
    await night(runtime, ["task"])
    await trio.sleep(seconds)
    [need], [alert] = await needs(runtime), sent
    assert (need.kind, WORDS in need.cause, need.command in alert) == (kind, True, True)
    assert (WORDS in repr(await runtime.queue("q")), WORDS in alert) == (True, is_in_the_alert)

    viewer, stranger = await viewer_of(runtime), await external(runtime, "stranger")
    seen = [await viewer.fleet_status(), await viewer.sessions(), await viewer.queue("q")]
    seen += [await stranger.queue("q"), await stranger.sessions(), await bodies(runtime)]
    seen += [await bodies(runtime, f"inbox:{s.id}") for s in (await runtime.sessions()).sessions]
    assert WORDS not in repr(seen)
