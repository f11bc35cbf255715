"""What a program that embeds moot gets, and what becomes of its mistakes."""

import attrs
import pytest
import trio

import moot.actors as public
from moot.actors import Exit, Launchers, open_runtime
from moot.actors.api.methods.openrpc import Schemas
from moot.actors.base.limits import PAGE_CHARACTERS
from moot.actors.handles.verbs import Verb, Verbs
from moot.cli import ProcessLauncher
from moot.gateway import serve
from tests.support.helpers import external, outcome_of, settle
from tests.support.shell import MOOT
from tests.support.virtual import Agents, open_virtual
from tests.support.waiting import TIMEOUT, until


def test_every_type_that_a_verb_takes_or_returns_is_exported():
    schemas = Schemas()
    for kind in (verb._kind for verb in vars(Verbs).values() if isinstance(verb, Verb)):
        for type_ in (kind.result, *(field.type for field in attrs.fields(kind))):
            schemas.of(type_)
    exported = {name: getattr(public, name) for name in public.__all__}
    missing = [name for name, kind in schemas.kinds.items() if exported.get(name) is not kind]
    assert "Asked" in schemas.kinds
    assert missing == [], "Add them to actors/__init__.py."


async def test_a_launch_has_its_page_as_data_with_whole_bodies(runtime, agents):
    long, longer = "é" * 7900, "0123456789" * 100_000
    await agents.add("worker")
    lead = await external(runtime, "lead")
    await lead.send("worker", long, quiet=True)
    await lead.request("worker", longer)
    await settle()
    launch = agents.launches[0]
    [request], [message] = launch.page.requests, launch.page.messages
    assert (request.body, message.body) == (longer, long)
    assert (launch.page.text, launch.page.receipt) == (launch.prompt, ())
    assert len(launch.prompt) <= PAGE_CHARACTERS


async def test_the_daemon_keeps_only_the_text_of_a_runs_page(tmp_path, autojump_clock):
    agents = Agents()
    async with open_virtual(tmp_path, agents, stop_daemon=lambda: None) as agents.runtime:
        await agents.add("worker", prompt="0123456789" * 100_000)
        await settle()
    [launch] = agents.launches
    assert "0123456789" in launch.prompt
    assert launch.page.messages == ()


async def test_a_launchs_page_has_the_names_that_its_handle_takes(runtime, agents, tmp_path):
    await runtime.init_project(tmp_path, "shop")
    shop = await runtime.in_project("shop")
    agents.scripts["shop::worker"] = None
    await shop.new_session("worker")
    await (await external(shop, "lead")).send("worker", "x" * 10_000)
    await settle()
    [launch] = agents.launches
    assert launch.page.messages == (await launch.handle.read("inbox:", all=True)).messages
    assert launch.page.messages[0].sender_name == "lead"


async def test_a_manages_that_raises_is_blamed_and_tried_again(runtime, agents, caplog):
    async def answer(me, launch):
        await me.respond(launch.page.requests[0].request_id, "At last.")

    await agents.add("worker", answer)
    lead = await external(runtime, "lead")
    agents.manages = lambda session: {"lead": False}[session.name]
    failure = await lead.ask("worker", "Well?")
    assert "its launcher raised KeyError in `manages`" in failure.notice.detail
    await trio.sleep(600)
    assert agents.launches == []
    assert [record.getMessage() for record in caplog.records] == [
        "The launcher raised in `manages`, for the session worker"
    ]
    del agents.manages
    assert (await outcome_of(lead, failure.request_id)).answer == "At last."


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: "done", "has to return an Exit, not str"),
        (lambda: Exit(1, OSError()), "'cause' must be"),
        (lambda: Exit(usage={"cost_usd": 1}), "'usage' must be"),
    ],
)
async def test_a_mistake_in_a_run_is_the_launchers(runtime, agents, caplog, mistake, named):
    async def script(*_):
        return mistake()

    await agents.add("worker", script)
    failure = await (await external(runtime, "lead")).ask("worker", "Well?")
    assert "its launcher raised" in failure.notice.detail
    assert named in caplog.text
    assert "division by zero" not in failure.notice.detail
    assert [record.getMessage() for record in caplog.records] == [
        "The launcher raised in `start`, for the session worker"
    ]


async def test_a_lost_conversation_may_be_given_as_none(runtime, agents):
    exits = [Exit(conversation="c1"), Exit(conversation=None, conversation_lost=True)]

    async def script(*_):
        return exits.pop(0)

    await agents.add("worker", script)
    for conversation in ("c1", ""):
        await runtime.send("worker", "Go on.")
        await settle()
        session = await runtime.session("worker")
        assert (session.state, session.conversation) == ("awaiting", conversation)


async def test_a_run_stays_with_the_launcher_that_began_it(tmp_path, autojump_clock):
    first, second = Agents(), Agents()
    first.scripts["worker"] = second.scripts["worker"] = lambda *_: trio.sleep_forever()
    async with open_virtual(tmp_path, Launchers(first, second)) as runtime:
        await runtime.new_session("worker")
        await runtime.send("worker", "One.")
        await settle()
        del first.scripts["worker"]
        await runtime.interrupt("worker", "Two.")
        await settle()
    assert (len(first.launches), len(second.launches)) == (1, 1)


async def test_a_coroutine_and_a_process_work_together(moot):
    async def ask_the_script(me, launch):
        outcome = await me.ask("script", "Well?")
        await me.respond(launch.page.requests[0].request_id, f"It says: {outcome.answer}")

    answer = f'{MOOT} msg respond "$(grep -om1 "req_[0-9a-z]*" "$MOOT_PROMPT_FILE")" Yes'
    agents = Agents()
    agents.scripts["coroutine"] = ask_the_script
    launcher = Launchers(agents, ProcessLauncher(moot.home))
    async with open_runtime(moot.home, launcher=launcher) as runtime, serve(runtime):
        await runtime.new_session("coroutine")
        await runtime.new_session("script", command=[moot.script("answer", answer)])
        assert (await runtime.ask("coroutine", "?", timeout=TIMEOUT)).answer == "It says: Yes"

        async def script_has_exited():
            return (await runtime.session("script")).state == "awaiting"

        await until(script_has_exited)  # or its host would outlive the runtime, as hosts may
