"""The daemon's side of hosts, on the virtual clock."""

import os

import pytest
import trio

from moot.actors.base.no_mail_file import NoMailFile
from moot.actors.handles.dispatch import admit, perform
from moot.actors.runtime.opening import services_of
from tests.support.virtual import Agents, open_virtual
from tests.support.virtual_hosts import (
    LEASE,
    Host,
    caller_with,
    handle_with,
    needs,
    outcome_of,
    refusal,
)


@pytest.fixture
async def gpu(runtime):
    return await Host.make(runtime, "gpu", "a")


async def test_work_for_an_unknown_host_says_so_and_starts_when_it_comes(runtime, gpu):
    await runtime.new_session("idle", agent="claude", host="gpu")
    assert await needs(runtime) == {}
    asked = await runtime.delegate("Train", agent="claude", host="gpu", environment={"KEY": "x"})
    assert "never connected" in asked.delivery.warning
    assert (await outcome_of(runtime, asked.request_id)).notice.reason == "unreachable"
    assert "the host gpu has never connected" in (await needs(runtime))["host-away"]
    assert [(h.state, h.sessions) for h in (await runtime.hosts()).hosts] == [("unknown", 2)]
    async with gpu.present():
        order = await gpu.order()
        assert "Train" in order["prompt"]
        assert "environment" not in order
        assert await needs(runtime) == {}
        assert await outcome_of(runtime, asked.request_id, timeout=10 * LEASE) is None


async def test_a_run_outlasts_its_hosts_absence_and_is_settled_once(runtime, gpu):
    async with gpu.present():
        asked = await runtime.delegate("Train", agent="claude", name="w", host="gpu")
        order = await gpu.order()
    left = trio.current_time()
    assert (await outcome_of(runtime, asked.request_id)).notice.reason == "unreachable"
    assert LEASE - 1 < trio.current_time() - left < LEASE + 1
    await trio.sleep(10 * LEASE)
    await (await handle_with(runtime, order["token"])).return_("done")
    async with gpu.present():
        for _ in range(2):
            await gpu.call("settle", run_id=order["run_id"], exit={"usage": {"cost_usd": 2}})
    session = await runtime.session("w")
    assert (session.reason, session.runs, session.usage.cost_usd) == ("finished", 1, 2)


async def test_a_write_that_was_let_in_before_its_run_was_abandoned_is_refused(runtime, gpu):
    async with gpu.present():
        await runtime.new_session("w", agent="claude", host="gpu", prompt="Train")
        old = await caller_with(runtime, (await gpu.order())["token"])
    calls = {
        "msg.pub": {"topic": "news", "body": "late"},
        "msg.send": {"to": "operator", "body": "late"},
        "session.report": {"state": "needs-input"},
        "session.new": {"name": "child"},
    }
    admitted = [admit(old, method, params) for method, params in calls.items()]
    await trio.sleep(2 * LEASE)
    await runtime.interrupt("w", "Do this instead")
    with trio.fail_after(LEASE):
        await old.grant.revoked.wait()  # which closes its connections
    async with gpu.present():
        new = await gpu.order(2)
    assert [run["run_id"] for run in gpu.runs] == [new["run_id"]]
    assert "Train" in new["prompt"]  # nobody knows that the first run took it in
    for call in admitted:
        assert (await refusal(perform(old, call))).code == "unauthorized"
    error = await refusal(caller_with(runtime, gpu.orders[0]["token"]))
    assert (error.code, "Stop working" in error.message) == ("unauthorized", True)
    await (await handle_with(runtime, new["token"])).pub("news", "in time")


async def test_a_run_on_a_host_gets_its_mail_by_a_hook_and_never_gets_a_no_mail_flag(runtime, gpu):
    report = "session.report", {"state": "working", "page": True}
    async with gpu.present():
        w = await runtime.new_session("w", agent="claude", host="gpu", prompt="Train")
        hook = await handle_with(runtime, (await gpu.order())["token"], gpu.machine)
        assert (await hook.call(*report))["receipt"] == []
        assert not os.access(NoMailFile(services_of(runtime).home, w.id).path, os.F_OK)
        await runtime.send("w", "Stop!")
        assert "Stop!" in (await hook.call(*report))["text"]


async def test_a_run_timeout_ends_a_wait_on_a_host_that_never_returns(runtime, gpu):
    async with gpu.present():
        asked = await runtime.delegate("Train", agent="claude", host="gpu", run_timeout=600)
        await gpu.order()
    reasons = [(await outcome_of(runtime, asked.request_id)).notice.reason for _ in range(2)]
    assert reasons == ["unreachable", "exited"]


async def test_a_queue_spreads_its_workers_and_gets_back_the_places_on_a_lost_host(runtime, gpu):
    cpu = await Host.make(runtime, "cpu", "b")
    async with cpu.present():
        async with gpu.present():
            await runtime.create_queue("q", agent="claude", workers=4, hosts=["gpu", "cpu"])
            await runtime.add_tasks("q", "a\nb\nc\nd\ne", lines=True)
            await cpu.order(2)
            # It answers, but nobody hears of the end of its run.
            await (await handle_with(runtime, (await gpu.order(2))["token"])).return_("done")
        await cpu.order(4)
        assert (len(cpu.runs), len(gpu.orders)) == (4, 2)
        tries = [try_ for task in (await runtime.queue("q")).tasks for try_ in task.tries]
        assert ["the host gpu is away" in try_ for try_ in tries] == [True]
    assert (await runtime.wait_queue("q", timeout=3000)).detail.count("is away") == 2


async def test_a_worker_on_the_only_host_keeps_its_task_and_no_wait_hangs(runtime, gpu):
    async with gpu.present():
        await runtime.create_queue("q", agent="claude", hosts=["gpu"])
        [task] = (await runtime.add_tasks("q", "Train")).request_ids
        order = await gpu.order()
    assert "the host gpu is away" in (await runtime.wait_queue("q", timeout=3000)).detail
    assert (await outcome_of(runtime, task)).notice.reason == "unreachable"
    await (await handle_with(runtime, order["token"])).return_("done")
    assert (await outcome_of(runtime, task)).answer == "done"


async def test_children_run_where_their_parent_does_under_the_hosts_rules(runtime, gpu):
    async with gpu.present():
        lead = await runtime.new_session("lead", agent="claude", host="gpu", cwd="/srv/shop")
        as_lead = await handle_with(runtime, lead.token)
        child = await as_lead.new_session("child", agent="claude")
        assert (child.host, child.cwd) == ("gpu", "/srv/shop")
        assert (await as_lead.new_session("far", agent="claude", host="cpu")).cwd == ""
        assert (await as_lead.create_queue("q", agent="claude")).hosts == ("gpu",)
        for setting, code in [
            ({"agent": "codex"}, "unknown-agent"),
            ({"command": ["make"]}, "forbidden"),
            ({"agent": "claude", "env": ["BASH_ENV=x"]}, "forbidden"),
            ({}, "invalid"),
        ]:
            assert (await refusal(runtime.new_session("x", host="gpu", **setting))).code == code


async def test_a_host_reaches_nothing_of_another(runtime, gpu):
    other = await Host.make(runtime, "other", "b")
    async with gpu.present(), other.present():
        await runtime.new_session("w", agent="claude", host="gpu", prompt="Train")
        await runtime.new_session("secret-plans")
        run = {"run_id": (await gpu.order())["run_id"]}
        await other.call("settle", **run, exit={"code": 1})
        assert await other.call("log", **run, offset=0, data="eA==") == {}
        for call in (
            other.call("settle", **run, exit={"code": 1}, machine=gpu.machine),
            other.call("attend", name="gpu"),
            other.call("attend", name="other", machine=gpu.machine),
            other.handle.session("w"),
            other.handle.session("secret-plan"),
            other.handle.call("run.open", {"name": "x", "agent": "claude"}),
        ):
            error = await refusal(call)
            assert (error.code, "secret-plans" in error.message) == ("forbidden", False)
        assert (await gpu.handle.session("w")).state == "working"
        assert [host.name for host in (await other.handle.hosts()).hosts] == ["other"]
        assert (other.orders, (await runtime.logs("w")).text) == ([], "")


async def test_a_host_for_one_project_gets_no_run_of_another(runtime, tmp_path):
    await runtime.init_project(str(tmp_path), "shop")
    host = await Host.make(runtime, "gpu", "a", project="shop")
    async with host.present():
        await runtime.new_session("ours", agent="claude", host="gpu", prompt="Secret")
        shop = await runtime.in_project("shop")
        await shop.new_session("theirs", agent="claude", host="gpu", prompt="Open")
        await trio.sleep(LEASE)
    assert [order["session"]["name"] for order in host.orders] == ["theirs"]
    assert "for another project" in (await needs(runtime))["host-away"]


async def test_a_name_moves_to_another_machine_only_once_it_is_away(runtime, gpu):
    successor = Host(gpu.handle, "gpu", "b")
    async with gpu.present():
        await runtime.new_session("w", agent="claude", host="gpu", prompt="Train")
        old = await gpu.order()
        assert (await refusal(successor.attend())).code == "host-taken"
        assert (await refusal(Host(gpu.handle, "copy", "a").attend())).code == "host-taken"
    await trio.sleep(2 * LEASE)
    async with successor.present():
        assert "Train" in (await successor.order())["prompt"]
    assert (await refusal(caller_with(runtime, old["token"]))).code == "unauthorized"


async def test_the_log_is_copied_once_and_without_a_gap(runtime, gpu):
    async with gpu.present():
        await runtime.new_session("w", agent="claude", host="gpu", prompt="Train")
        run = {"run_id": (await gpu.order())["run_id"]}
        pieces = [(0, "YWJj", 0), (0, "YWJjZGVm", 0), (9, "eHl6", 0)]  # abc, abcdef, xyz
        ends = [await gpu.call("log", **run, offset=o, data=d, oldest=k) for o, d, k in pieces]
        assert [end["end"] for end in ends] == [3, 6, 6]
        assert (await runtime.logs("w")).text == "abcdef"
        await gpu.call("log", **run, offset=9, data="eHl6", oldest=9)
        output = await runtime.logs("w", offset=6)
        assert (output.text, output.skipped) == ("xyz", 3)


async def test_a_restart_gives_a_host_a_fresh_lease_and_its_order_again(tmp_path, autojump_clock):
    async with open_virtual(tmp_path) as runtime:
        gpu = Host(runtime, "gpu", "a")
        await gpu.attend()
        asked = await runtime.delegate("Train", agent="claude", host="gpu")
        await trio.sleep(LEASE - 1)
    await trio.sleep(2)
    async with open_virtual(tmp_path) as gpu.handle:
        assert await outcome_of(gpu.handle, asked.request_id, timeout=LEASE - 1) is None
        await gpu.attend()
        assert "Train" in (await gpu.order())["prompt"]


class TestAnotherDaemon:
    """A takeover, as the store sees it: the next runtime has another machine's id."""

    @pytest.fixture
    async def takeover(self, tmp_path):
        first, second = Agents(), Agents()
        (tmp_path / "machine").write_text("a" * 32)
        async with open_virtual(tmp_path, first) as first.runtime:
            await first.add("w", lambda *_: trio.sleep_forever(), prompt="Train")
            await trio.sleep(5)
        (tmp_path / "machine").write_text("b" * 32)
        second.scripts["w"] = None
        async with open_virtual(tmp_path, second) as second.runtime:
            yield first.launches[0], second

    async def test_its_run_is_tried_again_only_after_a_lease_and_once_it_is_void(
        self, takeover, autojump_clock
    ):
        old, second = takeover
        await trio.sleep(LEASE - 1)
        await (await handle_with(second.runtime, old.token)).pub("news", "still here")
        assert second.launches == []
        await trio.sleep(10)
        assert ["Train" in prompt for prompt in second.prompts("w")] == [True]
        assert (await refusal(caller_with(second.runtime, old.token))).code == "unauthorized"

    async def test_as_a_standby_it_keeps_its_run_and_settles_it(self, takeover, autojump_clock):
        old, second = takeover
        standby = Host(second.runtime, "", "a")
        async with standby.present():
            await trio.sleep(10 * LEASE)
            assert [run["run_id"] for run in standby.runs] == [old.run_id]
            await standby.call("settle", run_id=old.run_id, exit={})
            await trio.sleep(LEASE)
        session = await second.runtime.session("w")
        assert (session.state, session.unread, second.launches) == ("awaiting", 0, [])


async def test_a_name_stays_with_the_operators_token_too(runtime, gpu):
    await Host(runtime, "gpu", "b").attend()
    await trio.sleep(2 * LEASE)
    assert (await refusal(gpu.attend())).code == "forbidden"


async def test_taking_a_terminal_up_again_turns_no_approvals_off(runtime, gpu):
    async with gpu.present():
        await gpu.handle.call("run.open", {"name": "t", "agent": "claude", "run_id": "r1"})
        await gpu.call("settle", run_id="r1", exit={})
        again = gpu.handle.call("run.open", {"name": "t", "here": True, "approvals": "off"})
        assert "turn a profile's approvals off" in (await refusal(again)).message


async def test_a_host_for_one_project_gets_no_terminal_of_another(runtime, tmp_path):
    await runtime.init_project(str(tmp_path), "shop")
    host = await Host.make(runtime, "gpu", "a", project="shop")
    there = await handle_with(runtime, (await runtime.new_session("lead")).token, host.machine)
    async with host.present():
        opening = there.call("run.open", {"name": "t", "agent": "claude", "here": True})
        assert "for another project" in (await refusal(opening)).message


async def test_the_variables_that_an_asker_was_given_stay_on_its_machine(runtime, gpu):
    cpu = await Host.make(runtime, "cpu", "b")
    near = await runtime.new_session("near", env=["KEY=secret"])
    far = await runtime.new_session("far", agent="claude", host="cpu", env=["KEY=secret"])
    near, far = [await handle_with(runtime, session.token) for session in (near, far)]
    async with gpu.present(), cpu.present():
        await near.delegate("Train", agent="claude", host="gpu")
        await far.new_session("child", agent="claude", host="gpu", prompt="Train")
        await far.delegate("Train", agent="claude")
        assert (await cpu.order())["env"] == ["KEY=secret"]
        await far.create_queue("q", agent="claude", hosts=["cpu", "gpu"])
        await far.add_tasks("q", "a\nb", lines=True)
        await gpu.order(3)
    assert [order.get("env", []) for order in gpu.orders] == [[], [], []]
