"""Budgets hold: in both units, against runs that start together, and agents that they miss."""

import pytest
import trio

from moot.actors import Budget, Exit, MootError, Usage
from moot.actors.sessions.budget_gate import LONGEST_WAIT_SECONDS
from tests.support.helpers import external, outcome_of, refused, settle
from tests.support.virtual import Agents, open_virtual
from tests.support.virtual_hosts import Host, handle_with

from .spenders import A_DOLLAR, ending, spending
from .workers import Workers

JSON = ("--output-format", "stream-json")


def for_a_minute(usage=A_DOLLAR):
    async def script(handle, launch):
        await trio.sleep(60)
        return Exit(usage=usage)

    return script


async def wake_children(runtime, agents, count, script):
    for number in range(count):
        await agents.add(f"c{number}", script, parent="lead", prompt="Begin.")
    await settle()


async def needs(runtime):
    status = await runtime.call("status.show")
    return [(need["kind"], need["command"]) for need in status["needs_you"]]


@pytest.mark.parametrize(("budget", "spent"), [("2usd,9ktok", 2), ("9usd, 3KTOK", 3)])
async def test_a_budget_in_both_units_is_spent_when_either_is(runtime, agents, budget, spent):
    await agents.add("a", spending(), budget=budget)
    for _ in range(5):
        await runtime.send("a", "Go on.")
        await settle()
    shown = (await runtime.session("a")).budget
    assert (shown.limit, shown.is_spent) == (budget.lower().replace(" ", ""), True)
    assert (shown.spent, len(agents.launches)) == (f"{spent}usd,{spent}ktok", spent)


@pytest.mark.parametrize("amount", ["1usd,2usd", "1usd,", "none,1usd"])
async def test_a_bad_pair_is_refused(runtime, amount):
    with refused("invalid", "20usd,40Mtok"):
        await runtime.new_session("a", budget=amount)


@pytest.mark.parametrize(("budget", "runs"), [("1usd", 1), ("7.5usd", 8), ("99usd,5ktok", 5)])
async def test_children_that_are_woken_together_keep_to_the_budget(runtime, agents, budget, runs):
    await external(runtime, "top")
    await external(runtime, "lead", parent="top")
    await runtime.set_budget("top", budget)
    await wake_children(runtime, agents, 20, for_a_minute())
    await trio.sleep(3600)
    assert len(agents.launches) == runs
    assert (await runtime.session("c19")).over_budget
    await runtime.set_budget("top", "20usd")
    await trio.sleep(61)
    assert (await runtime.session("lead")).total_usage.cost_usd == 20


async def test_failed_runs_do_not_make_runs_look_cheap(runtime, agents):
    await external(runtime, "lead", budget="1usd")
    for name in ("a", "b", "c"):
        await agents.add(name, ending(Exit(1)), parent="lead", agent="claude", prompt="Begin.")
    await settle()
    for name in ("d", "e", "f"):
        await agents.add(name, for_a_minute(), parent="lead", agent="claude", prompt="Begin.")
    await trio.sleep(3600)
    assert len(agents.launches) == 4


async def test_cheap_runs_and_a_raise_make_room_for_more_at_once(runtime, agents):
    await external(runtime, "lead", budget="1usd")
    await wake_children(runtime, agents, 20, for_a_minute(Usage(cost_usd=0.001)))
    started = []
    for _ in range(3):
        started.append(len(agents.launches))
        await trio.sleep(60)
    assert started == [1, 3, 7]
    await runtime.set_budget("lead", "50usd")
    await settle()
    assert len(agents.launches) == 20


async def test_a_run_does_not_keep_back_whom_it_waits_for(runtime, agents):
    def asking(target):
        async def script(handle, launch):
            answer = (await handle.ask(target, "Well?")).answer if target else "Yes."
            for request in launch.page.requests:
                await handle.respond(request.request_id, answer)

        return script

    await external(runtime, "top", budget="1usd")
    await agents.add("lead", asking("a"), parent="top")
    await agents.add("a", asking("b"), parent="lead")
    await agents.add("b", asking("c"), parent="lead")
    await agents.add("c", asking(""), parent="lead")
    with trio.fail_after(LONGEST_WAIT_SECONDS / 10):
        assert (await runtime.ask("lead", "Well?")).answer == "Yes."


async def test_a_run_that_never_ends_only_slows_the_line(runtime, agents):
    await external(runtime, "lead", budget="1usd")
    await wake_children(runtime, agents, 3, lambda *_: trio.sleep_forever())
    await trio.sleep(LONGEST_WAIT_SECONDS + 2)
    assert len(agents.launches) == 2


@pytest.mark.parametrize("name", ["the big spender", "a cost"])
async def test_a_spent_budget_is_told_and_raised_whatever_its_owner_is_called(
    runtime, agents, name
):
    await agents.add(name, spending(), budget="1usd")
    for _ in range(2):
        await runtime.send(name, "Go on.")
        await settle()
    assert "its budget is spent" in (await runtime.send(name, "Go on.")).delivery.warning
    assert await needs(runtime) == [("over-budget", f"moot session budget '{name}' AMOUNT")]
    await runtime.set_budget(name, "5usd")
    await settle()
    assert len(agents.launches) == 2


async def test_a_run_that_is_refused_at_its_start_is_no_failure(runtime, agents):
    async def start_late(handle, launch):
        await trio.sleep(60)
        try:
            await handle.budget_left()
        except MootError as error:
            return Exit(1, error.message, started=False, passing=True)

    await external(runtime, "lead", budget="5usd,1Mtok")
    await agents.add("late", start_late, parent="lead", prompt="Begin.", budget="3usd")
    await settle()
    assert agents.launches[0].budget_left == Budget(3, 1_000_000)
    await runtime.set_budget("lead", "0usd")
    await trio.sleep(61)
    late = await runtime.session("late")
    assert (late.over_budget, late.unread, late.cause, late.usage) == (True, 1, "", None)
    await runtime.set_budget("lead", "none")
    await settle()
    assert ["Begin." in prompt for prompt in agents.prompts("late")] == [True, True]


async def test_a_host_is_told_what_is_left_and_can_ask_again(runtime):
    gpu = await Host.make(runtime, "gpu", "a")
    async with gpu.present():
        await runtime.new_session("w", agent="claude", host="gpu", prompt="Go.", budget="2usd")
        order = await gpu.order()
        assert order["budget_left"]["usd"] == 2
        await runtime.set_budget("w", "0usd")
        with refused("over-budget"):
            await (await handle_with(runtime, order["token"])).budget_left()


@pytest.mark.parametrize(
    "what",
    [
        {"agent": "codex"},
        {"agent": "gemini"},
        {"command": ["env", "A=1", "/opt/codex", "exec", "--json"]},
        {"command": ["npx", "-y", "@agentclientprotocol/codex-acp"], "acp": True},
        {"command": ["gemini", "--acp"], "acp": True},
    ],
)
async def test_dollars_alone_are_refused_for_an_agent_without_a_cost(runtime, agents, what):
    await external(runtime, "lead", budget="5usd")
    for options in ({"budget": "5usd"}, {"parent": "lead", "budget": "1Mtok"}):
        for make in (runtime.new_session, runtime.create_queue):
            with refused("invalid", "5usd,40Mtok"):
                await make("a", **what, **options)
        with refused("invalid", "5usd,40Mtok"):
            await runtime.delegate("Do it.", **what, **options)
    await runtime.set_budget("lead", "5usd,1Mtok")
    await runtime.new_session("a", **what, parent="lead")
    with refused("invalid", "reports no cost"):
        await runtime.set_budget("lead", "9usd")
    assert (await runtime.session("lead")).budget.limit == "5usd,1Mtok"


async def test_scripts_and_agents_with_a_cost_take_dollars_but_plain_text_does_not(runtime):
    await runtime.new_session("a", command=["moot", "request", "--agent", "codex"], budget="1usd")
    await runtime.new_session("b", agent="opencode", budget="1usd")
    await runtime.new_session("c", command=["claude", "-p", *JSON], budget="1usd")
    with refused("invalid", "prints no JSON"):
        await runtime.new_session("d", command=["claude", "-p"], budget="1usd,1Mtok")


async def test_a_profile_that_has_become_uncountable_is_blocked_at_its_start(
    tmp_path, autojump_clock
):
    def set_profile(program):
        (tmp_path / "config.toml").write_text(f"[agents.mine]\ncommand = {[program, *JSON]}\n")

    agents = Agents()
    agents.scripts |= {"a": None, "q-1": lambda *_: trio.sleep_forever()}
    set_profile("claude")
    async with open_virtual(tmp_path, agents) as runtime:
        await runtime.new_session("a", agent="mine", budget="5usd")
        await runtime.create_queue("q", agent="mine", budget="5usd")
    set_profile("gemini")
    async with open_virtual(tmp_path, agents) as runtime:
        task = await runtime.call("queue.add", {"name": "q", "body": "job"})
        for id in (*task["request_ids"], (await runtime.request("a", "Well?")).request_id):
            notice = (await outcome_of(runtime, id)).notice
            assert (notice.reason, "reports no cost" in notice.detail) == ("over-budget", True)
        assert sorted(await needs(runtime)) == [
            ("over-budget", "moot queue budget q AMOUNT"),
            ("over-budget", "moot session budget a AMOUNT"),
        ]
        assert agents.launches == []
        await runtime.set_queue_budget("q", "5usd,1Mtok")
        await settle()
        assert len(agents.launches) == 1
    set_profile("claude")
    async with open_virtual(tmp_path, agents) as runtime:
        await settle()
        assert "Well?" in agents.prompts("a")[0]


class TestQueues:
    @pytest.fixture
    def agents(self):
        async def work(handle, task, number):
            await trio.sleep(60)
            await handle.respond(task.id, "Done.")
            return Exit(usage=A_DOLLAR)

        workers = Workers()
        workers.work = work
        return workers

    async def add(self, runtime, count):
        await runtime.call("queue.add", {"name": "q", "body": "job\n" * count, "lines": True})
        await settle()

    @pytest.mark.parametrize(("budget", "at_once"), [("20usd", 8), ("2usd", 2)])
    async def test_workers_start_together_if_it_is_ample(self, runtime, agents, budget, at_once):
        await runtime.create_queue("q", command=["work"], workers=8, attempts=1, budget=budget)
        await self.add(runtime, 8)
        assert len(agents.launches) == at_once
        await trio.sleep(3600)
        queue = (await runtime.queue("q")).queue
        assert (queue.done, queue.waiting) == (at_once, 8 - at_once)

    async def test_members_keep_to_it_too(self, runtime, agents):
        await runtime.create_queue("q", attempts=1, budget="1usd")
        for name in ("a", "b", "c"):
            await runtime.new_session(name, command=["work"])
            await (await runtime.acting_as(name)).join_queue("q")
        await self.add(runtime, 3)
        await trio.sleep(3600)
        queue = (await runtime.queue("q")).queue
        assert (queue.done, queue.waiting, len(agents.launches)) == (1, 2, 1)
        await runtime.set_queue_budget("q", "none")
        assert (await runtime.wait_queue("q")).queue.done == 3

    @pytest.mark.parametrize(("cost", "failed"), [(2.1, 0), (0.5, 1)])
    async def test_only_the_end_at_its_limit_uses_no_attempt(self, runtime, agents, cost, failed):
        async def stop_short(handle, task, number):
            return Exit(1, failure="task", usage=Usage(cost_usd=cost))

        work, agents.work = agents.work, stop_short
        await runtime.create_queue("q", command=["work"], attempts=1, budget="2usd")
        await self.add(runtime, 1)
        agents.work = work
        await runtime.set_queue_budget("q", "9usd")
        queue = (await runtime.wait_queue("q")).queue
        assert (queue.done, queue.failed) == (1 - failed, failed)

    async def test_each_of_its_agents_has_to_be_countable(self, runtime):
        with refused("invalid", "cannot count codex"):
            await runtime.create_queue("q", agent="claude,codex", budget="20usd")
        await runtime.create_queue("q", agent="claude,codex", budget="20usd,40Mtok")
        with refused("invalid", "cannot count codex"):
            await runtime.set_queue_budget("q", "30usd")
