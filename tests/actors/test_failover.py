"""One agent taking over from another in a coding queue, on the virtual clock."""

from types import SimpleNamespace

import pytest
import trio
from attrs import asdict

from moot.actors import Exit
from moot.actors.base.codec import load
from moot.storage.jobs import JobResult, JobSpec
from tests.support.virtual import EPOCH
from tests.support.virtual_git import FOLDER, in_a_virtual_repository
from tests.support.virtual_hosts import Host, handle_with

from .test_coding_queues import Coders

HOUR = 3600
LIMITED = Exit(1, failure="usage-limit", resets_at=EPOCH + HOUR)
EXPIRED = Exit(1, failure="account")


@pytest.fixture
def agents():
    with in_a_virtual_repository():
        yield Coders()


def with_failures(**exits):
    """Return work of ten minutes, in which each named agent fails halfway for the first hour."""

    async def work(handle, launch, files, id):
        agent, is_early = launch.session.agent, trio.current_time() < HOUR
        files.append(f"{agent}-{id}")
        if agent in exits and is_early:
            await trio.sleep(1)
            return exits[agent]
        await trio.sleep(600)
        await handle.respond(id, "Done")
        return Exit()

    return work


async def night(runtime, count, **settings):
    settings = {"agent": "claude,codex", "workers": 1, "check": "test"} | settings
    await runtime.create_queue("q", cwd=FOLDER, **settings)
    ids = (await runtime.add_tasks("q", "Work\n" * count, lines=True)).request_ids
    return ids, await runtime.wait_queue("q", timeout=24 * HOUR)


def agents_in_turn(agents):
    return [launch.session.agent for launch in agents.launches]


async def test_the_next_agent_goes_on_with_the_work_and_the_first_returns(runtime, agents):
    agents.work = with_failures(claude=LIMITED)
    ids, result = await night(runtime, 8, model="opus")
    assert (result.queue.landed, result.queue.suspensions) == (8, ())
    assert agents_in_turn(agents) == ["claude", *["codex"] * 6, "claude", "claude"]
    assert [launch.model for launch in agents.launches[:2]] == ["opus", ""]
    assert agents.git.change_of(agents.git.history()[0]) == [f"claude-{ids[0]}", f"codex-{ids[0]}"]
    told = agents.launches[1].prompt
    assert ("usage limit" in told, "unfinished.txt" in told, "clean" in told) == (True, True, False)
    assert {task.attempts for task in (await runtime.queue("q")).tasks} == {1}


async def test_each_task_stays_in_its_worktree(runtime, agents):
    agents.work = with_failures(claude=LIMITED)
    ids, _ = await night(runtime, 9, workers=4)
    for id in ids[:4]:
        first, second = (launch for launch in agents.launches if id in launch.prompt)
        assert first.worktree.slot == second.worktree.slot


async def test_an_agent_whose_account_is_mended_is_used_again(runtime, agents):
    agents.work = with_failures(claude=EXPIRED)
    _, result = await night(runtime, 10)
    assert (result.queue.landed, agents_in_turn(agents)[-1]) == (10, "claude")
    assert (await runtime.fleet_status()).needs_you == ()


async def test_a_refused_account_is_still_reported_when_the_other_agent_has_finished(
    runtime, agents
):
    agents.work = with_failures(claude=EXPIRED)
    await night(runtime, 1)
    await trio.sleep(8 * HOUR)
    assert [need.kind for need in (await runtime.fleet_status()).needs_you] == ["account-error"]


@pytest.mark.parametrize(("codex", "status"), [(LIMITED, "settled"), (EXPIRED, "stuck")])
async def test_a_queue_pauses_only_if_every_agent_needs_a_person(runtime, agents, codex, status):
    agents.work = with_failures(claude=EXPIRED, codex=codex)
    assert (await night(runtime, 2))[1].status == status


async def test_a_provider_error_moves_the_work_only_if_it_lasts(runtime, agents):
    agents.work = with_failures(claude=Exit(1, provider_error="server-error"))
    await night(runtime, 1)
    assert agents_in_turn(agents) == [*["claude"] * 4, "codex"]


@pytest.mark.parametrize(("count", "seconds"), [(1, 0), (5, 40)])
async def test_an_agent_that_only_crashes_fails_no_task(runtime, agents, count, seconds):
    async def work(handle, launch, files, id):
        if launch.session.agent == "claude":
            await trio.sleep(seconds)
            return Exit(1)
        await handle.respond(id, "Done")
        return Exit()

    agents.work = work
    assert (await night(runtime, count))[1].queue.done == count


async def test_a_queue_does_not_pause_while_an_agent_is_coming_back(runtime, agents):
    async def work(handle, launch, files, id):
        is_claude, now = launch.session.agent == "claude", trio.current_time()
        if is_claude and now < 60:
            return EXPIRED
        await trio.sleep(600 if is_claude else 950)
        if not is_claude:
            return EXPIRED
        await handle.respond(id, "Done")
        return Exit()

    agents.work = work
    await runtime.create_queue("q", cwd=FOLDER, agent="claude,codex")
    await runtime.add_tasks("q", "Work")
    await runtime.add_tasks("q", "Later", delay=910)
    assert (await runtime.wait_queue("q")).queue.done == 2


async def test_after_a_crash_the_next_worker_starts_from_a_clean_tree(runtime, agents):
    async def work(handle, launch, files, id):
        files.append(f"run-{len(agents.launches)}")
        if exit := {1: LIMITED, 2: Exit(1)}.get(len(agents.launches)):
            return exit
        await handle.respond(id, "Done")
        return Exit()

    agents.work = work
    await night(runtime, 1)
    assert agents.git.change_of(agents.git.tip) == ["run-3"]


async def test_a_host_that_cannot_prepare_a_worktree_keeps_no_task(runtime, agents, nursery):
    async def serve(host, is_broken):
        known, jobs, version = [], [], ""
        while True:
            itself = {"name": host.name, "agents": ["claude", "codex"], "version": version}
            itself["allows_commands"] = True
            result = await host.call("attend", **itself, known=known + jobs)
            version, known = result["version"], [run["run_id"] for run in result["runs"]]
            for job in result.get("job_orders", ()):
                outcome = JobResult("error", "The disk is full.")
                if not (is_broken and job["spec"].get("task")):
                    order = SimpleNamespace(spec=load(job["spec"], JobSpec))
                    outcome = await agents.git.run_job(order)
                await host.call("finish_job", job_id=job["id"], outcome=asdict(outcome))
            for order in result["orders"]:
                await (await handle_with(runtime, order["token"])).return_("Done")
                await host.call("settle", run_id=order["run_id"], exit={})

    for name, machine in (("good", "a"), ("bad", "b")):
        nursery.start_soon(serve, await Host.make(runtime, name, machine), name == "bad")
    await trio.sleep(1)
    _, result = await night(runtime, 4, workers=4, hosts=["good", "bad"], remote="origin")
    assert (result.status, result.queue.done) == ("settled", 4)
    assert {task.attempts for task in (await runtime.queue("q")).tasks} == {1}
    nursery.cancel_scope.cancel()
