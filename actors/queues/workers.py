"""Workers: the headless sessions that a queue starts and ends, one for each attempt at a task."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from attrs import evolve

from ...storage.addresses import OPERATOR
from ...storage.project_names import local, project_of, stored
from ...storage.queues import Agent, Queue, Taker
from ...storage.records import Session, Worktree
from ...storage.slots import Candidate
from ...storage.store import Store
from ...storage.tasks import Task
from ..base.limits import NAME_CHARACTERS
from ..base.text import one_line, quoted
from ..mail.page_entries import without_closing_tags
from ..sessions import events, state_changes
from ..sessions.run_time import parked_without_a_place, start_run_timeout
from ..sessions.state_changes import end_unless_revived
from ..sessions.transaction_context import Context
from ..supervisor.blockers import Blocker, Why, why_host_is_unavailable
from .answering import settle_after_run
from .attempts import start_attempt
from .slots import enter_stage, find_or_add_free_slot
from .suspensions import agents_of, is_back_soon, task_for_retry, usable_agent
from .timeouts import kill_worker

_OUTPUT_CHARACTERS = 6000


class WorkerPlan(NamedTuple):
    """The task, the agent and the host of a worker that is to start."""

    task: Task
    agent: Agent
    host: str


def find_worker_blocker(store: Store, context: Context, queue: Queue) -> Blocker | None:
    """Return why a queue with workers cannot start any, or None if it can."""
    if queue.owner_id != OPERATOR:
        owner = store.sessions.get(queue.owner_id)
        if owner is None or owner.reason == "killed":
            return Why.OWNER_GONE.about(queue.name)
    if queue.hosts:
        return find_host_blocker(store, queue)
    can_start = context.can_start(_next_worker(store, queue))
    can_start = can_start and (context.can_run_jobs or not queue.workspace)
    return None if can_start else Why.NO_LAUNCHER.about(queue.name)


def has_room(store: Store, queue: Queue, workers: Collection[str]) -> bool:
    """Return whether a queue is below its worker limit. A worktree in use counts as a worker.

    Workers that wait for an approval do not count, up to a bound.
    """
    slots = store.slots.of_queue(queue.name) if queue.workspace else ()
    taken = max(len(workers), sum(slot.is_busy for slot in slots))
    if taken >= queue.workers:
        taken -= len(parked_without_a_place(store.approvals.askers_among(workers), queue.workers))
    return taken < queue.workers


def find_host_blocker(store: Store, queue: Queue) -> Blocker | None:
    """Return why none of a queue's hosts can take a run, or None if one can."""
    problems = _host_problems(store, queue).values()
    return Why.NO_HOST.about(queue.name, ", and ".join(problems)) if all(problems) else None


def _host_problems(store: Store, queue: Queue) -> dict[str, str]:
    """Return why each of a queue's hosts can take no run, or "" for a host that can."""
    project = project_of(queue.name)
    return {name: why_host_is_unavailable(store, name, project) for name in queue.hosts}


def present_hosts(store: Store, queue: Queue) -> list[str]:
    """Return the present hosts, the one with the fewest workers first. "" is this machine.

    Among equals they take turns, so that a host on which tasks fail does not get every attempt.
    """
    if not queue.hosts:
        return [""]
    present = [name for name, problem in _host_problems(store, queue).items() if not problem]
    turn = queue.workers_started % len(present)
    workers = store.queues.workers_by_host(queue.name)
    return sorted(present[turn:] + present[:turn], key=lambda name: workers.get(name, 0))


def plan_worker(
    store: Store, queue: Queue, task: Task, *, may_swap_task: bool
) -> WorkerPlan | None:
    """Choose a worker's host and agent. Return None if it has to wait.

    With `may_swap_task`, an agent that has just failed at this task gets another, if there is one.
    A task whose worker crashed goes to another host, and for its last attempt to another agent.
    """
    template, hosts = store.queues.template(queue.name), present_hosts(store, queue)
    assert template
    slots = store.slots.of_queue(queue.name) if queue.workspace else ()
    if last := next((slot for slot in slots if slot.number == task.work.unfinished_in), None):
        hosts.sort(key=lambda host: host != last.host)
    if crash := task.work.crash:
        hosts.sort(key=lambda host: host == crash.host)
    agents = agents_of(queue, template)
    for host in hosts:
        if agent := usable_agent(queue, agents, host):
            task = task_for_retry(store, queue, agent, host, task) if may_swap_task else task
            if task.work.crash and task.attempts + 1 == queue.attempts:
                others = [each for each in agents if each != task.work.crash.agent]
                agent = usable_agent(queue, others, host) or agent
            # The worker may have to go on with what the last one left, so that is saved first.
            is_saving = any(slot.task_id == task.id and not slot.errors for slot in slots)
            return None if is_saving else WorkerPlan(task, agent, host)
        if crash and is_back_soon(queue, host):  # which is better than the host of its crash
            break
    return None


def start_worker(store: Store, context: Context, queue: Queue, plan: WorkerPlan, id: str) -> None:
    """Create a worker and hand it the task, which starts its run once any worktree is ready."""
    task, draft = plan.task, _next_worker(store, queue)
    name = store.sessions.free_name(draft.name, draft.name)
    parent_id = parent_of_workers(store, queue, draft)
    worker = evolve(draft, id=id, name=name, title=draft.title or local(name), parent_id=parent_id)
    worker = evolve(worker, host=plan.host, agent=plan.agent.name, model=plan.agent.model)
    if queue.workspace:
        slot = find_or_add_free_slot(store, context, queue, plan.host, task.work.unfinished_in)
        worker = evolve(worker, worktree=Worktree(queue.workspace, slot.number))
        preparing = evolve(slot, stage="preparing", task_id=task.id, worker_id=id)
        enter_stage(store, queue, slot, preparing)
    state_changes.add(store, worker)
    store.queues.save(queue, evolve(queue, workers_started=queue.workers_started + 1))
    store.queues.add_taker(Taker(queue.name, id, "worker", task.id))
    start_attempt(store, task, worker, by_mail=True)
    if not queue.workspace:
        start_run_timeout(store, queue, id)


def retire_worker(store: Store, context: Context, queue: Queue, taker: Taker) -> None:
    """End a worker that no longer holds its task. Its place is free once its run is over."""
    config = context.config
    if not queue.workspace:
        settle_after_run(store, context, taker.task_id)
    worker, task = store.sessions.get(taker.session_id), store.tasks.get(taker.task_id)
    if worker and not worker.ended:
        if task and task.state == "done":
            end_unless_revived(store, context, worker, events.finished())
        else:
            kill_worker(store, config, worker, task.cause if task else "Its queue was deleted.")
    if not store.runs.of_session(taker.session_id):
        if worker := store.sessions.get(taker.session_id):
            # A person is told of a failed task, so the worker's crash needs no entry of its own.
            state_changes.apply_events(store, config, worker, events.crash_dismissed())
        store.queues.remove_taker(taker.queue, taker.session_id)
        store.timers.cancel("worker-overdue", taker.session_id)
        store.timers.cancel("worker-lingers", taker.session_id)


def _next_worker(store: Store, queue: Queue) -> Session:
    """Return the queue's template session, with the name that its next worker would get."""
    template = store.queues.template(queue.name)
    assert template
    stem = local(queue.name)[: NAME_CHARACTERS - 16]
    name = stored(project_of(queue.name), f"{stem}-{queue.workers_started + 1}")
    return evolve(template, name=name, created_at=store.stamp, changed_at=store.wall_time)


def parent_of_workers(store: Store, queue: Queue, template: Session) -> str:
    """Return the chosen parent, or if that was deleted the owner, so that a budget applies."""
    living = store.sessions.get_all([template.parent_id, queue.owner_id])
    return next((id for id in (template.parent_id, queue.owner_id) if id in living), "")


def briefing_for(
    check: str, task: Task, rejected: Candidate | None = None, unfinished: Sequence[str] = ()
) -> str:
    """Return the text that tells a worker how its work lands, and what to repair if `rejected`.

    `unfinished` are the files that an interrupted worker has changed.
    It follows the Page in the prompt, and is not sent as a message, because a check's output may
    hold secrets and viewers can read mail.
    """
    lines = [
        "Your current folder is a git worktree for this task alone. Edit the files there. "
        "Do not commit: moot commits your changes after you have answered and ended your turn, "
        "and your answer becomes the commit's description."
    ]
    if check:
        lines.append(
            "The change lands only if this check passes. You may run it yourself, exactly as it "
            f"is written here: {one_line(check)}"
        )
    lines.append(f'If you cannot do the task, give up: moot msg respond {task.id} --failed "WHY"')
    if unfinished:
        lines += [
            "",
            "Another worker began this task and was interrupted. Its changes are still in the "
            f"worktree, in: {_format_paths(unfinished)}",
            "Read them first. Keep what is right, and finish the task.",
        ]
    if rejected:
        lines += ["", *_repair_instructions(task, rejected)]
    return without_closing_tags("\n".join(lines))


def _repair_instructions(task: Task, rejected: Candidate) -> list[str]:
    """Return the prompt's lines that say why a change was rejected, and how to repair it."""
    lines = ["You have answered this task before, but your change has not landed."]
    if rejected.rejection == "failed":
        lines += [
            f"{rejected.detail} The worktree has your change on top of the branch. "
            "The output ended with:",
            quoted(rejected.output[-_OUTPUT_CHARACTERS:]),
        ]
        if task.work.ignored:
            ignored = _format_paths(task.work.ignored)
            lines.append(f"git ignores these files, so the check ran without them: {ignored}")
        return [*lines, "Fix the cause, and then answer again."]
    paths = _format_paths(rejected.paths)
    if rejected.rejection == "markers":
        lines.append(f"These files still have conflict markers: {paths}")
    else:
        lines.append(
            f"Other work has landed since, and conflicts with yours in: {paths}\n"
            "The worktree now has both. Between conflict markers, the branch's lines come first "
            "and yours second. A conflict in a deleted or binary file has no markers."
        )
    return [*lines, "Keep what both sides meant to do, remove the markers, and then answer again."]


def _format_paths(paths: Sequence[str]) -> str:
    return ", ".join(map(one_line, paths))
