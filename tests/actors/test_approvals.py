import json

import pytest
import trio

from moot.actors import MootError
from moot.actors.runtime.opening import services_of
from tests.support.virtual import open_virtual

PUSH = json.dumps({"command": "git push"})
HOURS = 3600


@pytest.fixture
async def worker(runtime):
    await runtime.new_session("worker")
    return await runtime.acting_as("worker")


async def ask(session, input=PUSH, tool="Bash"):
    return (await session.ask_approval(tool, input)).request_id


async def verdict(session, id):
    return (await session.wait_approval(id, timeout=0)).verdict


async def refusal(call):
    with pytest.raises(MootError) as raised:
        await call
    return raised.value.code


async def test_an_approval_ends_the_wait_for_that_call_alone(runtime, worker, nursery):
    first, second = await ask(worker), await ask(worker)

    async def approve_later():
        await trio.sleep(HOURS)
        await runtime.approve(first)

    nursery.start_soon(approve_later)
    assert (await worker.wait_approval(first)).verdict == "approved"
    assert await verdict(worker, second) == "pending"
    assert (await runtime.session("worker")).unread == 0


async def test_a_denial_carries_its_reason_and_is_final(runtime, worker):
    id = await ask(worker)
    await runtime.deny(id, "Not on a Friday")
    assert await refusal(runtime.approve(id)) == "request-closed"
    decision = await worker.wait_approval(id)
    assert (decision.verdict, decision.reason) == ("denied", "Not on a Friday")


async def test_nothing_but_the_operators_approval_allows_it(runtime, worker):
    await worker.new_session("aide")
    aide = await runtime.acting_as("aide")
    earlier = await ask(aide)
    await runtime.approve(earlier, key="once")
    id = await ask(aide)
    for session in (aide, worker):
        assert await refusal(session.approve(id)) == "forbidden"
        assert await refusal(session.deny(id)) == "forbidden"
        assert await refusal(session.respond(id, "approved")) == "forbidden"
    assert await refusal(runtime.respond(id, "approved")) == "needs-verdict"
    assert await refusal(runtime.approve(id, key="once")) == "key-reused"
    await runtime.approve(earlier, key="once")
    assert await verdict(aide, id) == "pending"
    assert await refusal(worker.wait_approval(earlier)) == "forbidden"


async def test_a_question_cannot_be_approved(runtime, worker):
    id = (await worker.request("operator", "May I use Bash?")).request_id
    assert await refusal(runtime.approve(id)) == "not-an-approval"
    assert (await runtime.approvals()).approvals == ()


async def test_it_expires(runtime, worker):
    id, asked_at = await ask(worker), trio.current_time()
    assert (await worker.wait_approval(id)).verdict == "expired"
    assert trio.current_time() - asked_at == pytest.approx(12 * HOURS, abs=1)
    assert await refusal(runtime.approve(id)) == "request-closed"


async def test_it_outlasts_a_restart_but_not_its_time(tmp_path, autojump_clock):
    async with open_virtual(tmp_path) as runtime:
        await runtime.new_session("worker")
        old = await ask(worker := await runtime.acting_as("worker"))
        await trio.sleep(11 * HOURS)
        new = await ask(worker)
    await trio.sleep(2 * HOURS)
    async with open_virtual(tmp_path) as runtime:
        assert await refusal(runtime.approve(old)) == "request-closed"
        await runtime.approve(new)
        worker = await runtime.acting_as("worker")
        assert [await verdict(worker, id) for id in (old, new)] == ["expired", "approved"]


@pytest.mark.parametrize("end", ["exit", "stop", "kill", "interrupt"])
async def test_the_end_of_its_run_withdraws_it(runtime, agents, end):
    ids, may_exit = [], trio.Event()

    async def script(handle, _launch):
        if not ids:
            ids.append(await ask(handle))
            await may_exit.wait()

    worker = await agents.add("worker", script, command=["work"], prompt="Begin.")
    await trio.sleep(1)
    assert (await runtime.session("worker")).state == "needs-input"
    if end == "exit":
        may_exit.set()
    else:
        await getattr(runtime, end)("worker", *["Change of plan"] * (end == "interrupt"))
    assert (await worker.wait_approval(ids[0], timeout=60)).verdict == "withdrawn"
    assert await refusal(runtime.approve(ids[0])) == "request-closed"
    await trio.sleep(1)
    assert await refusal(ask(worker)) == "session-ended"


async def test_only_its_own_end_of_turn_takes_a_session_out_of_waiting(runtime, worker):
    id = await ask(worker)
    assert (await worker.set_state("working")).state == "needs-input"
    assert (await runtime.set_state("awaiting", "worker")).state == "needs-input"
    assert (await worker.set_state("awaiting")).state == "awaiting"
    assert await verdict(worker, id) == "withdrawn"


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("git push", '  command: "git push"'),
        ('echo "a"\nls\n', '  command:\n  | echo "a"\n  | ls\n  | '),
        ("ls\u200b\u202e\U000e0041\x1b\0", r'  command: "ls\u200b\u202e\udb40\udc41\u001b\u0000"'),
        ("ls\\u200b", "  command:\n  | ls\\u200b"),
        ("ls\r\nrm x", r'  command: "ls\r\nrm x"'),
        ("ls \\ \nrm x", r'  command: "ls \\ \nrm x"'),
        ("\ud800\u00a0é", r'  command: "\ud800\u00a0é"'),
    ],
)
async def test_every_character_of_a_call_is_shown(runtime, worker, command, shown):
    await ask(worker, json.dumps({"command": command}), tool="Ba\nsh")
    [approval] = (await runtime.approvals()).approvals
    assert approval.text == f'May I use "Ba\\nsh"?\n{shown}'
    assert json.loads(approval.input) == {"command": command}
    [message] = (await runtime.read("inbox:")).messages
    assert message.body.startswith(approval.text)


@pytest.mark.parametrize(
    ("input", "code"),
    [
        ("ls", "invalid"),
        ("[]", "invalid"),
        ('{"command": "rm x", "command": "ls"}', "invalid"),
        pytest.param(json.dumps({"content": "x" * (1 << 20)}), "too-large", id="huge"),
    ],
)
async def test_a_call_that_cannot_be_shown_whole_is_refused(runtime, worker, input, code):
    assert await refusal(ask(worker, input)) == code
    assert (await runtime.requests()).requests == ()


async def test_it_needs_you_once_and_approve_is_offered_only_beside_a_whole_call(runtime, worker):
    short = await ask(worker)
    await ask(worker, json.dumps({"command": "ls" + " " * 300 + "; rm x"}))
    whole, cut = (await runtime.call("status.show"))["needs_you"]
    assert (whole["kind"], whole["command"]) == ("approval", f"moot approve {short}")
    assert whole["text"] == f"Bash: {PUSH}"
    assert (cut["command"], cut["text"][-1]) == ("moot approvals", "…")


async def test_gemini_is_refused_approvals_that_it_would_never_ask_for(runtime):
    assert await refusal(runtime.new_session("g", agent="gemini", approvals="ask")) == "invalid"


async def test_an_approval_goes_with_its_request(tmp_path, autojump_clock):
    (tmp_path / "config.toml").write_text('[messages]\nmax_age = "1h"')
    async with open_virtual(tmp_path) as runtime:
        await runtime.new_session("worker")
        worker = await runtime.acting_as("worker")
        decided, pending = await ask(worker), await ask(worker)
        await runtime.approve(decided)
        await trio.sleep(3 * HOURS)
        assert await refusal(worker.wait_approval(decided)) == "unknown-request"
        is_kept = await services_of(runtime).storage.read(
            lambda store: [bool(store.approvals.get(id)) for id in (decided, pending)]
        )
    assert is_kept == [False, True]


async def test_a_queues_workers_get_its_choice(runtime, agents):
    agents.manages = lambda session: not agents.scripts.setdefault(session.name)
    await runtime.create_queue("jobs", agent="claude", approvals="ask", attempts=1)
    await runtime.add_tasks("jobs", "Release it")
    await trio.sleep(1)
    assert agents.launches[0].session.approvals == "ask"
