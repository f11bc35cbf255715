import pytest
import trio

from moot.actors.api.caller import Caller
from moot.actors.base.home import Home
from moot.actors.handles.dispatch import InProcess
from moot.actors.handles.handle import Handle
from moot.actors.runtime.opening import services_of
from moot.gateway.client.endpoint import Endpoint
from tests.support.helpers import bodies, configure, external, refused
from tests.support.virtual import open_virtual


async def holding(runtime, token):
    return Handle(InProcess(await Caller.with_token(services_of(runtime), token, 0)))


@pytest.fixture
async def a(runtime):
    await runtime.new_session("b")
    return await holding(runtime, (await runtime.new_session("a")).token)


@pytest.mark.parametrize(
    ("method", "params"),
    [
        ("msg.read", {"topic": "inbox:b"}),
        ("msg.read", {"topic": "inbox:operator"}),
        ("msg.wait", {"topics": ["inbox:b"]}),
        ("msg.subscribe", {"topic": "inbox:b"}),
        ("msg.ack", {"topic": "inbox:b", "all": True}),
        ("msg.ack", {"topic": "t", "reader": "b", "all": True}),
        ("page.ack", {"receipt": [{"stream": "inbox:b"}]}),
        ("msg.list", {"session": "b"}),
        ("msg.list", {"session": "operator"}),
        ("page.read", {"session": "b"}),
        ("session.logs", {"session": "b"}),
        ("session.stop", {"session": "b"}),
        ("session.kill", {"session": "b"}),
        ("session.resume", {"session": "b"}),
        ("session.delete", {"session": "b"}),
        ("session.interrupt", {"session": "b", "body": "x"}),
        ("session.set_state", {"session": "b", "state": "working"}),
        ("session.new", {"name": "c", "parent": "b"}),
        ("session.new", {"name": "operator"}),
        ("session.new", {"name": "System"}),
        ("session.new", {"name": "c", "notifier": True}),
        ("session.new", {"name": "c", "command": ["sh"]}),
        ("session.new", {"name": "c", "env": ["BASH_ENV=x"]}),
        ("request.delegate", {"task": "x", "command": ["sh"]}),
        ("run.open", {"name": "c", "command": ["sh"]}),
        ("session.register", {"name": "b"}),
        ("msg.notify", {"to": "b", "body": "x", "source": "ci"}),
        ("request.list", {"all": True}),
        ("daemon.stop", {}),
        ("daemon.reload", {}),
    ],
)
async def test_a_session_cannot_reach_past_its_own_tree(a, method, params):
    with refused("forbidden"):
        await a.call(method, params)


async def test_a_session_cannot_speak_or_answer_as_another(runtime, a):
    with refused("forbidden"):
        await a.acting_as("b")
    with refused("forbidden"):
        await a.acting_as("operator")
    with refused("invalid", "Unknown key"):
        await a.call("msg.send", {"to": "b", "body": "x", "sender_id": "b"})
    asked = await (await external(runtime, "c")).request("b", "?")
    with refused("forbidden", "Only b"):
        await a.respond(asked.request_id, "!")
    with refused("forbidden", "Only c"):
        await a.wait_requests([asked.request_id])
    with refused("forbidden", "Only c"):
        await a.cancel_request(asked.request_id)


async def test_a_session_sees_its_descendants_history_and_only_others_states(runtime, a):
    await a.new_session("child")
    await a.new_session("grandchild", parent="child")
    mine, theirs = await runtime.send("grandchild", "x"), await runtime.send("b", "y")
    assert [m.body for m in (await a.conversation("grandchild")).messages] == ["x"]
    assert (await a.message(mine.id)).body == "x"
    with refused("forbidden"):
        await a.message(theirs.id)
    assert (await a.session("grandchild")).unread == 1
    assert ((await a.session("b")).state, (await a.session("b")).unread) == ("awaiting", None)


async def test_only_an_ancestor_revives_a_killed_session(runtime, agents, a):
    await agents.add("worker")
    await runtime.kill("worker")
    with refused("forbidden", "killed on purpose"):
        await a.send("worker", "x", revive=True)
    assert (await runtime.send("worker", "x", revive=True)).delivery.path == "revive"


async def test_a_token_starts_profiles_and_commands_only_when_allowed(runtime, a):
    await configure(runtime, '[agents.mine]\ncommand = ["true"]')
    assert (await a.new_session("one", agent="mine")).mode == "headless"
    with refused("unknown-agent", "mine"):
        await a.new_session("two", agent="mien")
    await configure(runtime, "[sessions]\nallow_commands = true")
    assert (await a.new_session("two", command=["true"])).command == ("true",)


async def test_a_session_nests_five_deep_and_the_operator_further(runtime, a):
    parent = "a"
    for depth in range(5):
        parent = (await a.new_session(f"d{depth}", parent=parent)).name
    with refused("too-deep", "5"):
        await a.new_session("deeper", parent=parent)
    assert (await runtime.new_session("deeper", parent=parent)).parent_id


async def test_a_token_dies_with_its_session(runtime):
    old = await runtime.register(id="job-1")
    await runtime.kill("job-1")
    await runtime.delete_session("job-1")
    await trio.sleep(1)
    await runtime.register(id="job-1")
    for token in (old.token, "", b"operator".hex() + ".00", old.token[:-1]):
        with refused("unauthorized"):
            await holding(runtime, token)


async def test_an_unknown_or_ambiguous_target_is_refused_with_candidates(tmp_path, autojump_clock):
    ids = iter(["epoch", "abcd11", "abcd22"])
    async with open_virtual(tmp_path, new_id=lambda: next(ids)) as runtime:
        reviewer, _ = await external(runtime, "reviewer"), await external(runtime, "abcd1")
        with refused("unknown-target", "Did you mean: reviewer"):
            await runtime.send("reveiwer", "x")
        with refused("ambiguous-target", r"reviewer \(abcd11\), abcd1 \(abcd22\)"):
            await runtime.send("abcd", "x")
        assert await bodies(reviewer) == []
        assert (await runtime.send("abcd1", "x")).stream == "inbox:abcd22"
        assert (await runtime.send("abcd11", "x")).stream == "inbox:abcd11"


@pytest.mark.parametrize("verb", ["stop", "kill", "resume", "delete", "logs"])
async def test_an_empty_target_is_not_the_caller(a, verb):
    with refused("invalid", "variable unset"):
        await a.call(f"session.{verb}", {"session": ""})


@pytest.mark.parametrize("conversation", ["--yolo", "x; rm y"])
async def test_a_session_cannot_put_words_into_its_resume_command(a, conversation):
    with refused("invalid", "conversation"):
        await a.call("session.report", {"state": "working", "conversation": conversation})


def test_the_operators_token_is_not_offered_to_another_machine(tmp_path):
    (tmp_path / "operator.token").write_text("secret")
    assert Endpoint(Home(tmp_path), "ws://127.0.0.1:1/v1").authorization() == "Bearer secret"
    with refused("unauthorized", "MOOT_TOKEN"):
        Endpoint(Home(tmp_path), "ws://elsewhere.example/v1").authorization()


async def test_an_id_prefix_needs_four_characters(tmp_path, autojump_clock):
    ids = iter(["epoch", "db2f99"])
    async with open_virtual(tmp_path, new_id=lambda: next(ids)) as runtime:
        await runtime.new_session("bystander")
        for short in ("d", "db", "db2"):
            with refused("unknown-target"):
                await runtime.kill(short)
        assert (await runtime.session("db2f")).state == "awaiting"


async def test_a_killed_session_can_neither_resume_itself_nor_start_anything(runtime):
    boss = await external(runtime, "boss")
    await boss.new_session("aide")
    await boss.create_queue("night")
    await boss.kill("aide")
    await runtime.kill("boss")
    for method, params in [
        ("session.resume", {"session": "boss"}),
        ("session.resume", {"session": "aide"}),
        ("session.new", {"name": "heir", "agent": "claude"}),
        ("session.interrupt", {"session": "aide", "body": "go"}),
        ("session.budget", {"session": "aide", "amount": "none"}),
        ("request.delegate", {"task": "go", "agent": "claude"}),
        ("run.open", {"name": "boss"}),
        ("msg.send", {"to": "boss", "body": "go", "revive": True}),
        ("msg.send_children", {"body": "go", "revive": True}),
        ("msg.request", {"to": "aide", "body": "go", "revive": True}),
        ("msg.schedule", {"to": "aide", "body": "go", "delay": 1, "revive": True}),
        ("queue.create", {"name": "more", "agent": "claude"}),
        ("queue.add", {"name": "night", "body": "go"}),
        ("queue.resume", {"name": "night"}),
        ("queue.budget", {"name": "night", "amount": "none"}),
        ("queue.retry", {"request_id": "any"}),
    ]:
        with refused("forbidden", "was killed"):
            await boss.call(method, params)
    await boss.return_("My last words.", stay=True)
    await boss.stop("boss")
    assert (await runtime.session("boss")).reason == "killed"
    await runtime.resume("boss")
    await boss.resume("aide")
