"""What runs report, and the budgets that it is counted against."""

import math

import pytest
import trio

from moot.actors import Exit, Totals, Usage
from moot.actors.base.units import format_amount, parse_amount
from moot.actors.runtime.opening import services_of
from tests.support.helpers import bodies, external, outcome_of, refused, settle, state_of
from tests.support.virtual import Agents, open_virtual

from .spenders import A_DOLLAR, ending, spending


async def wake(runtime, name, times=1):
    for _ in range(times):
        await runtime.send(name, "Go on.")
        await settle()


def totals(tokens, cost=None, conversation="one"):
    return Totals(conversation, Usage(tokens, 0, 0, cost))


async def test_runs_add_up_and_unknown_stays_unknown(runtime, agents):
    await agents.add("a", ending(Exit(), Exit(usage=Usage(10, 2)), Exit(usage=A_DOLLAR)))
    seen = []
    for _ in range(3):
        await wake(runtime, "a")
        usage = (await runtime.session("a")).usage
        seen.append((usage.tokens, usage.cost_usd, usage.runs_without_cost))
    assert seen == [(None, None, 1), (12, None, 2), (1012, 1.0, 2)]
    assert await services_of(runtime).storage.read(lambda store: store.usage.since(0)) == usage


@pytest.mark.parametrize(
    ("exits", "tokens", "cost"),
    [
        pytest.param(
            [Exit(totals=totals(10, 0.1)), Exit(totals=totals(30, 0.3))], 30, 0.3, id="resumed"
        ),
        pytest.param(
            [Exit(totals=totals(10)), Exit(totals=totals(30, conversation="two"))],
            40,
            None,
            id="a new conversation",
        ),
        pytest.param(
            [Exit(totals=totals(10)), Exit(), Exit(totals=totals(30))], 30, None, id="a silent run"
        ),
        pytest.param(
            [
                Exit(usage=Usage(8, 0), totals=Totals("one")),
                Exit(usage=Usage(5, 0), totals=totals(15)),
            ],
            15,
            None,
            id="a run that reported a part",
        ),
        pytest.param(
            [
                Exit(totals=totals(10)),
                Exit(usage=Usage(8, 0), totals=Totals("one")),
                Exit(usage=Usage(5, 0), totals=totals(15)),
                Exit(totals=totals(16)),
            ],
            24,
            None,
            id="a run that the agent forgot",
        ),
        pytest.param(
            [Exit(totals=totals(10, 0.5)), Exit(totals=totals(4, 0.2))],
            14,
            0.7,
            id="a count that starts over",
        ),
    ],
)
async def test_a_conversations_totals_are_counted_once(runtime, agents, exits, tokens, cost):
    await agents.add("a", ending(*exits))
    await wake(runtime, "a", len(exits))
    usage = (await runtime.session("a")).usage
    assert (usage.runs, usage.tokens, usage.cost_usd) == (len(exits), tokens, cost)


@pytest.mark.parametrize("figure", [-1, math.nan, math.inf, 10**30, "9"])
async def test_an_impossible_figure_is_unknown(runtime, agents, figure):
    await agents.add("a", spending(Usage(figure, figure, figure, figure)))
    await wake(runtime, "a")
    session = await runtime.session("a")
    assert (session.state, session.usage.tokens, session.usage.cost_usd) == ("awaiting", None, None)


@pytest.mark.parametrize(("budget", "more"), [("2usd", "3usd"), ("1.5ktok", "none")])
async def test_a_spent_budget_keeps_the_mail_until_it_is_raised(runtime, agents, budget, more):
    await agents.add("a", spending(), budget=budget)
    asker, later = await external(runtime, "asker"), await external(runtime, "later")
    await wake(runtime, "a", 2)
    asked = await asker.request("a", "Is it safe?")
    assert "its budget is spent" in asked.delivery.warning
    notice = (await outcome_of(asker, asked.request_id)).notice
    assert (notice.reason, notice.trust) == ("over-budget", "accurate")
    assert "moot session budget a AMOUNT" in notice.detail
    assert (await later.ask("a", "And now?")).notice.reason == "over-budget"
    with refused("over-budget"):
        await runtime.resume("a")
    assert (await runtime.set_budget("a", "1usd")).budget.is_spent
    await settle()
    held = await runtime.session("a")
    assert (held.runs, held.unread, held.over_budget) == (2, 2, True)
    assert len(await bodies(asker, all=True)) == 1

    agents.scripts["a"] = lambda handle, _: answer(handle, asked.request_id)
    await runtime.set_budget("a", more)
    assert (await outcome_of(asker, asked.request_id)).answer == "Yes."
    assert "Is it safe?" in agents.prompts("a")[2]


async def answer(handle, request_id):
    await handle.respond(request_id, "Yes.")
    await handle.return_()


async def test_an_asker_is_told_when_the_run_for_its_request_spends_the_rest(runtime, agents):
    await agents.add("a", spending(), budget="1usd")
    asker = await external(runtime, "asker")
    assert (await asker.ask("a", "Well?")).notice.reason == "over-budget"
    assert len(agents.launches) == 1


async def test_a_budget_covers_descendants_even_after_they_are_deleted(runtime, agents):
    await external(runtime, "lead")
    await agents.add("middle", spending(), parent="lead")
    await agents.add("low", spending(), parent="middle")
    await agents.add("outsider", spending())
    await wake(runtime, "middle")
    await runtime.kill("middle")
    await runtime.delete_session("middle")
    assert (await runtime.set_budget("lead", "2usd")).budget.spent == "1usd"
    await wake(runtime, "low", 3)
    await wake(runtime, "outsider", 3)
    assert [len(agents.prompts(name)) for name in ("low", "outsider")] == [1, 3]
    lead = await runtime.session("lead")
    assert (lead.usage, lead.total_usage.cost_usd, lead.budget.is_spent) == (None, 2, True)


async def test_a_session_cannot_raise_or_escape_its_budget(runtime, agents):
    lead = await external(runtime, "lead", budget="1usd")
    await external(runtime, "free")
    agents.scripts["child"] = spending()
    await lead.new_session("child", budget="100usd")
    await wake(runtime, "child")
    child = await runtime.acting_as("child")
    for caller, target in ((lead, "lead"), (child, "child"), (child, "lead")):
        with refused("forbidden"):
            await caller.set_budget(target, "none")
    with refused("forbidden"):
        await lead.new_session("stray", parent="free")
    with refused("over-budget"):
        agents.scripts["shell"] = None
        await lead.call("run.open", {"name": "shell", "agent": "claude", "run_id": "own"})
    await lead.set_budget("child", "none")
    await lead.kill("lead")
    with refused("forbidden"):
        await lead.delete_session("lead")
    await wake(runtime, "child")
    assert len(agents.launches) == 1

    await runtime.delete_session("lead")
    await settle()
    assert len(agents.launches) == 2
    assert (await runtime.session((await runtime.new_session("lead")).id)).total_usage is None


async def test_a_raise_frees_everyone_whom_no_other_budget_holds(runtime, agents):
    await external(runtime, "lead", budget="0usd")
    names = [f"w{number}" for number in range(60)]
    for name in names:
        await agents.add(name, parent="lead", prompt="Begin.")
    await agents.add("poor", parent="lead", prompt="Begin.", budget="0tok")
    await settle()
    assert agents.launches == []
    await runtime.set_budget("lead", "1usd")
    await settle()
    assert sorted(launch.session.name for launch in agents.launches) == sorted(names)


async def test_a_spent_budget_holds_across_a_restart(tmp_path, autojump_clock):
    agents = Agents()
    async with open_virtual(tmp_path, agents) as agents.runtime:
        await agents.add("a", spending(), budget="1usd")
        await wake(agents.runtime, "a", 2)
    async with open_virtual(tmp_path, agents) as runtime:
        await settle()
        assert len(agents.launches) == 1
        await runtime.set_budget("a", "2usd")
        await settle()
        assert (len(agents.launches), await state_of(runtime, "a")) == (2, ("awaiting", ""))


async def test_it_says_when_a_budget_cannot_count_what_is_spent(runtime, agents):
    async def warning(name, **options):
        return (await runtime.new_session(name, **options)).budget.warning

    assert await warning("b", agent="codex", budget="2Mtok") == ""
    assert await warning("c", agent="claude", budget="5usd") == ""
    assert "only this session's descendants" in await warning("d", budget="5usd")
    agents.scripts["c"] = spending(Usage(5, 5))
    await wake(runtime, "c")
    assert "1 of 1 run, which reported no cost" in (await runtime.session("c")).budget.warning


@pytest.mark.parametrize("amount", ["5", "", "-1usd", "5eur", "1e3usd", "nanusd", "1,5usd"])
async def test_a_bad_amount_is_refused(runtime, amount):
    with refused("invalid", "Write it like 5usd"):
        await runtime.new_session("a", budget=amount)


@pytest.mark.parametrize("amount", ["5usd", "0.07usd", "100usd", "0tok", "1.1ktok", "2Mtok"])
def test_an_amount_is_written_as_it_is_read(amount):
    assert format_amount(*parse_amount(amount.upper())) == amount


async def test_the_status_has_what_a_period_cost_and_one_entry_for_a_spent_budget(runtime, agents):
    await agents.add("early", spending())
    await wake(runtime, "early")
    await trio.sleep(3600)
    await agents.add("a", spending(), budget="2usd")
    await agents.add("done", spending(Usage(5, 5)), budget="1tok")
    await wake(runtime, "a", 2)
    await wake(runtime, "done")
    await runtime.kill("done")
    await runtime.delete_session((await runtime.kill("early")).id)
    await (await external(runtime, "asker")).ask("a", "Well?")

    status = await runtime.call("status.show", {"since": 600})
    assert (status["usage"]["cost_usd"], status["usage"]["tokens"]) == (2, 2010)
    assert [spender["name"] for spender in status["usage"]["biggest"]] == ["a", "done"]
    assert (await runtime.call("status.show"))["usage"]["cost_usd"] == 3
    [need] = status["needs_you"]
    assert (need["kind"], need["command"]) == ("over-budget", "moot session budget a AMOUNT")
    await runtime.set_budget("a", "9usd")
    assert (await runtime.call("status.show"))["needs_you"] == []


async def test_the_history_of_usage_has_every_period_and_keeps_to_a_project(runtime, agents):
    await runtime.init_project("/srv/shop")
    await agents.add("a", spending())
    start = services_of(runtime).clock.wall() - 1
    await wake(runtime, "a", times=2)
    await trio.sleep(2 * 3600)
    await wake(runtime, "a")
    history = await runtime.usage_history(start)
    assert [(p.runs, p.cost_usd) for p in history.periods] == [(2, 2.0), (0, None), (1, 1.0)]
    assert [(one.name, one.tokens) for one in history.total.biggest] == [("a", 3000)]
    assert await runtime.usage_history(start, project="default") == history
    assert (await runtime.usage_history(start, project="shop")).total.runs == 0
    for step in (0, 2):
        with refused("invalid"):
            await runtime.usage_history(start, step)
