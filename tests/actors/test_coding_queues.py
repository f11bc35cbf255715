"""Coding queues and true outcomes on the virtual clock, with a repository in memory."""

import re

import pytest
import trio

from moot.actors import Exit, RefusedCall
from tests.support.helpers import bodies, external, outcome_of, read_page, refused, settle
from tests.support.virtual import Agents
from tests.support.virtual_git import FOLDER, VirtualGit, in_a_virtual_repository
from tests.support.virtual_hosts import handle_with

REFUSED_EDIT = Exit(refused=(RefusedCall("edit a.py", is_edit=True),))


class Coders(Agents):
    """Each worker runs `work(handle, launch, files, id)`."""

    def __init__(self):
        super().__init__()
        self.git, self.work = VirtualGit(), write_and_answer("fine")

    def manages(self, session):
        self.scripts[session.name] = self._run
        return session.mode != "external"

    async def run_job(self, order):
        return await self.git.run_job(order)

    async def _run(self, handle, launch):
        files = launch.worktree and self.git.worktrees[launch.worktree.slot].added
        return await self.work(handle, launch, files, re.search(r"req_\w+", launch.prompt)[0])


def write_and_answer(*lines, exit=None, then=trio.lowlevel.checkpoint):
    async def work(handle, launch, files, id):
        if files is not None:
            files[:] = lines
        await handle.respond(id, "Done", meta={"trace": "1"})
        await then()
        return exit

    return work


@pytest.fixture
def agents():
    with in_a_virtual_repository():
        yield Coders()


async def one_task(runtime, **settings):
    await runtime.create_queue("q", agent="claude", cwd=FOLDER, **settings)
    await runtime.add_tasks("q", "Work")
    assert (await runtime.wait_queue("q", timeout=86400)).status == "settled"
    return (await runtime.queue("q")).tasks[0]


async def test_the_answer_keeps_its_meta_while_it_is_held_back(runtime, agents):
    task = await one_task(runtime, check="test")
    outcome = await outcome_of(runtime, task.request_id)
    assert (outcome.answer, outcome.meta, task.commit) == ("Done", {"trace": "1"}, agents.git.tip)


async def test_a_worker_that_answers_and_never_exits_is_stopped_and_its_work_lands(runtime, agents):
    agents.work = write_and_answer("fine", then=trio.sleep_forever)
    assert (await one_task(runtime)).commit


async def test_a_worker_that_hangs_is_tried_again_without_any_run_timeout(runtime, agents):
    async def hang_at_first(*given):
        if len(agents.launches) == 1:
            await trio.sleep_forever()
        await write_and_answer("fine")(*given)

    agents.work = hang_at_first
    task = await one_task(runtime)
    assert (task.attempts, "no sign of life" in task.tries[0], bool(task.commit)) == (2, True, True)


@pytest.mark.parametrize("conflicts", [0, 2])  # after two, a task keeps its place in line
async def test_a_worker_that_waits_for_an_approval_holds_up_no_landing(runtime, agents, conflicts):
    async def work(handle, launch, files, id):
        if launch.session.name == "q-1":
            if launch.session.runs > conflicts:
                await handle.wait_approval((await handle.ask_approval("Bash", "{}")).request_id)
            await runtime.add_tasks("q", "Conflict")
            await trio.sleep(10)
        await write_and_answer(f"a.py: {launch.session.name}")(handle, launch, files, id)

    agents.work = work
    await runtime.create_queue("q", agent="claude", cwd=FOLDER, workers=2 if conflicts else 1)
    await runtime.add_tasks("q", "Ask")
    await trio.sleep(60)
    await runtime.add_tasks("q", "Land")
    await trio.sleep(60)
    first, *others = (await runtime.queue("q")).tasks
    assert (first.state, len((await runtime.approvals()).approvals)) == ("held", 1)
    assert [bool(task.commit) for task in others] == [True] * (conflicts + 1)


async def test_neither_the_set_up_nor_the_check_counts_towards_the_run_timeout(runtime, agents):
    agents.git.pause = lambda: trio.sleep(100)
    task = await one_task(runtime, check="test", setup="install", run_timeout=60)
    assert (task.attempts, bool(task.commit)) == (1, True)


@pytest.mark.parametrize("worktree", [True, False])
async def test_a_try_that_was_refused_an_edit_and_changed_nothing_fails(runtime, agents, worktree):
    agents.work = write_and_answer(exit=REFUSED_EDIT)
    task = await one_task(runtime, attempts=2, worktree=worktree)
    assert (task.state, task.attempts, task.holder) == ("failed", 2, "q-2")
    assert "refused an edit, and changed nothing. It said: “Done”" in task.cause
    assert not [body for body in await bodies(runtime) if body == "Done"]


@pytest.mark.parametrize("worktree", [True, False])
async def test_other_refusals_are_shown_beside_the_answer(runtime, agents, worktree):
    calls = (*REFUSED_EDIT.refused, RefusedCall("npm test", "npm test"))
    agents.work = write_and_answer("fine", exit=Exit(refused=calls, has_edited=True))
    task = await one_task(runtime, worktree=worktree)
    assert (task.answer, task.refused) == ("Done", calls)


async def test_outside_a_worktree_an_answer_waits_at_most_a_minute_for_the_run(runtime, agents):
    agents.work, began = write_and_answer(then=trio.sleep_forever), trio.current_time()
    assert (await one_task(runtime, worktree=False)).answer == "Done"
    assert trio.current_time() - began < 62


async def test_a_viewer_and_a_stranger_see_neither_the_check_nor_its_output(runtime, agents):
    agents.work = write_and_answer("BROKEN")
    assert "secret" in (await one_task(runtime, check="test --key secret", attempts=2)).output
    viewer = await handle_with(runtime, (await runtime.create_token("v", "viewer")).token)
    stranger = await external(runtime, "stranger")
    seen = [await viewer.fleet_status(), await viewer.search("secret"), await viewer.sessions()]
    seen += [await stranger.wait_queue("q")]
    for onlooker in (viewer, stranger):
        seen += [await onlooker.queue("q"), await onlooker.queues()]
        with refused("forbidden"):
            await onlooker.queue_diff("q", [1])
    assert "secret" not in repr(seen)


@pytest.mark.parametrize("kind", ["save", "apply", "check"])
async def test_a_change_that_git_keeps_failing_on_does_not_block_the_queue(runtime, agents, kind):
    await runtime.create_queue("q", agent="claude", cwd=FOLDER, check="t", attempts=1, workers=1)
    await runtime.wait_queue("q")
    agents.git.errors[kind] = 4
    await runtime.add_tasks("q", "First\nSecond", lines=True)
    await runtime.wait_queue("q")
    assert [task.state for task in (await runtime.queue("q")).tasks] == ["failed", "done"]


async def test_a_landing_cannot_be_cancelled_but_one_that_is_blocked_can(runtime, agents):
    agents.git.errors["land"], agents.git.is_checked_out = 2, True
    await runtime.create_queue("q", agent="claude", cwd=FOLDER)
    await runtime.add_tasks("q", "Work")
    await settle()
    with refused("request-closed", "too late"):
        await runtime.cancel_tasks("q", [1])
    await trio.sleep(10)
    await runtime.cancel_tasks("q", [1])
    assert ((await runtime.wait_queue("q")).status, agents.git.history()) == ("settled", [])


async def test_a_task_that_lands_as_its_asker_is_deleted_is_recorded(runtime, agents):
    agents.git.errors["land"] = 2
    await runtime.create_queue("q", agent="claude", cwd=FOLDER)
    await (await external(runtime, "lead")).add_tasks("q", "Work")
    await settle()
    await runtime.kill("lead")
    await runtime.delete_session("lead")
    assert (await runtime.wait_queue("q")).queue.landed == 1
    assert [task.commit for task in (await runtime.queue("q")).tasks] == agents.git.history()


async def test_a_worker_can_wait_for_a_task_of_its_own(runtime, agents):
    async def work(handle, launch, files, id):
        if "Outer" in launch.prompt:
            await outcome_of(handle, (await handle.add_tasks("q", "Inner")).request_ids[0])
        await write_and_answer(id)(handle, launch, files, id)

    agents.work = work
    await runtime.create_queue("q", agent="claude", cwd=FOLDER, workers=1)
    await runtime.add_tasks("q", "Outer")
    assert (await runtime.wait_queue("q", timeout=600)).queue.landed == 2


async def test_a_failed_answer_to_a_request_says_so_everywhere(runtime):
    lead, expert = await external(runtime, "lead"), await external(runtime, "expert")
    id = (await lead.request("expert", "Port it")).request_id
    await lead.create_queue("q")
    await lead.add_tasks("q", "Go on from there", after=[id])
    await expert.respond(id, "There is no compiler", failed=True)
    await settle()
    assert f"expert could not do {id}" in (await read_page(lead)).text
    outcome = await outcome_of(lead, id)
    assert (outcome.status, outcome.failed, outcome.answer) == (
        "answered",
        True,
        "There is no compiler",
    )
    [dependant] = (await lead.queue("q")).tasks
    assert (dependant.state, dependant.attempts, id in dependant.cause) == ("failed", 0, True)


async def test_a_holder_that_gives_up_fails_its_task_at_once(runtime):
    await runtime.create_queue("q")
    [id] = (await runtime.add_tasks("q", "Port it")).request_ids
    script = await external(runtime, "script")
    await script.take_task("q")
    await script.return_("There is no compiler", failed=True, stay=True)
    [task] = (await runtime.queue("q")).tasks
    assert (task.state, task.cause, task.attempts) == ("failed", "There is no compiler", 1)
    assert (await outcome_of(runtime, id)).notice.reason == "gave-up"
    await runtime.retry_task(name="q", numbers=[1])
    assert (await script.take_task("q")).task.tries == ("There is no compiler",)


async def test_the_latest_night_is_listed_apart_with_any_older_task_that_was_retried(
    runtime, agents
):
    async def night(count):
        await runtime.add_tasks("q", "Work\n" * count, lines=True)
        await runtime.wait_queue("q")

    agents.work = write_and_answer("BROKEN")
    await one_task(runtime, check="test", attempts=1)
    agents.work = write_and_answer()
    await night(20)
    await trio.sleep(86400)
    assert len((await runtime.queue("q", recent=True)).tasks) == 21
    await runtime.retry_task(name="q", numbers=[1])
    await night(2)
    assert [task.number for task in (await runtime.queue("q", recent=True)).tasks] == [1, 22, 23]
