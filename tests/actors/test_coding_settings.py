"""What `queue.set` may change in a coding queue, and when."""

import pytest
import trio

from tests.support.helpers import external, refused, settle
from tests.support.virtual_git import FOLDER, in_a_virtual_repository

from .test_coding_queues import Coders, write_and_answer


class RecordingCoders(Coders):
    """Records each check's command, and fails the commands in `broken`."""

    def __init__(self):
        super().__init__()
        self.checks, self.broken = [], {"false"}

    async def run_job(self, order):
        result, spec = await super().run_job(order), order.spec
        if spec.kind == "check":
            self.checks.append((spec.workspace.check, spec.task))
        if spec.kind == "check" and spec.workspace.check in self.broken:
            return type(result)("failed", "The check failed.")
        if spec.kind == "prepare" and spec.workspace.setup in self.broken:
            return type(result)("no-set-up", "The set-up failed.")
        return result


@pytest.fixture
def agents():
    with in_a_virtual_repository():
        yield RecordingCoders()


async def create(runtime, **settings):
    await runtime.create_queue("q", agent="claude", cwd=FOLDER, **settings)
    await runtime.wait_queue("q")


async def test_a_new_check_waits_for_tasks_under_way_and_is_tried_first(runtime, agents):
    agents.work = write_and_answer("fine", then=lambda: trio.sleep(10))
    await create(runtime, check="old", workers=1)
    await runtime.add_tasks("q", "a\nb", lines=True)
    await trio.sleep(1)
    for change in ({"check": "new"}, {"clear": ["check"]}, {"branch": "b"}, {"env": ["HOME=/h"]}):
        with refused("invalid", "cannot change while tasks of q are under way"):
            await runtime.set_queue("q", attempts=9, **change)
    assert (await runtime.set_queue("q", check="old", check_timeout=5, model="m")).attempts == 3
    await runtime.pause_queue("q")
    await runtime.wait_queue("q")
    assert (await runtime.set_queue("q", check="new")).paused
    await runtime.resume_queue("q")
    assert (await runtime.wait_queue("q")).queue.landed == 2
    assert agents.checks == [("old", 0), ("old", 1), ("new", 0), ("new", 2)]


async def test_a_check_that_fails_on_the_base_pauses_the_queue_until_the_next(runtime, agents):
    await create(runtime, check="old")
    await runtime.set_queue("q", check="false")
    await runtime.add_tasks("q", "a")
    stuck = await runtime.wait_queue("q")
    assert (stuck.status, stuck.queue.baseline.state, agents.launches) == ("stuck", "failed", [])
    await runtime.set_queue("q", check="new")
    assert (await runtime.wait_queue("q")).queue.landed == 1


@pytest.mark.parametrize("also", [{}, {"branch": "other"}])
async def test_a_set_up_that_holds_every_task_up_can_be_replaced(runtime, agents, also):
    await create(runtime, setup="old", attempts=1)
    agents.broken.add("old")
    await runtime.add_tasks("q", "a")
    assert (await runtime.wait_queue("q")).status == "stuck"
    await runtime.set_queue("q", setup="new", **also)
    assert (await runtime.wait_queue("q")).queue.landed == 1
    assert len(agents.launches) == 1


async def test_a_queue_can_get_worktrees_and_lose_them(runtime, agents):
    await create(runtime, worktree=False)
    member = await external(runtime, "member")
    await member.join_queue("q")
    with refused("invalid", "has members"):
        await runtime.set_queue("q", check="test")
    await member.leave_queue("q")
    await runtime.set_queue("q", check="test")
    await runtime.add_tasks("q", "a")
    assert (await runtime.wait_queue("q")).queue.landed == 1
    assert (await runtime.create_queue("q", agent="claude", cwd=FOLDER, check="test")).existed
    with refused("invalid", "need worktrees"):
        await runtime.set_queue("q", worktree=False)
    assert (await runtime.set_queue("q", worktree=False, clear=["check"])).branch == ""
    await settle()
    assert agents.git.worktrees == {}


async def test_a_check_or_a_set_up_goes_only_when_it_is_cleared(runtime):
    await create(runtime, check="test", setup="install")
    with refused("invalid", "add --clear check,setup"):
        await runtime.set_queue("q", clear=["agent"])
    with refused("invalid", "add --clear setup"):
        await runtime.set_queue("q", clear=["agent", "check"])
    assert (await runtime.set_queue("q", agent="codex")).check == "test"
    assert (await runtime.set_queue("q", clear=["agent", "check", "setup"])).workers == 0


async def test_a_wait_for_the_baseline_ends_if_the_new_host_is_absent(runtime):
    await create(runtime)
    await runtime.add_tasks("q", "a")
    assert (await runtime.wait_queue("q")).queue.landed == 1
    await runtime.set_queue("q", hosts=["nosuch"])
    progress = await runtime.wait_queue("q", timeout=60)
    assert (progress.status, "never connected" in progress.detail) == ("stuck", True)
