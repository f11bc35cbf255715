"""The methods under their Python names. Each verb takes its method's parameters as arguments."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from functools import wraps
from typing import Any, Generic, ParamSpec, Self, TypeVar, overload

from ..api.methods import (
    approvals,
    budgets,
    coding_queues,
    daemon,
    direct_messages,
    hosts,
    jail,
    logs,
    metrics,
    pages,
    projects,
    pruning,
    queue_changes,
    queue_creation,
    queues,
    reading,
    requests,
    retrying,
    rooms,
    runs,
    scheduled,
    searching,
    session_creation,
    session_registration,
    sessions,
    status,
    tasks,
    tokens,
    topics,
)
from ..api.methods.base import Call

P = ParamSpec("P")
R = TypeVar("R")


class Verb(Generic[P, R]):
    """A descriptor that turns a method's class into a function with the same signature."""

    def __init__(self, kind: Callable[P, Call[R]]) -> None:
        self._kind = kind
        self.__doc__ = kind.__doc__

    @overload
    def __get__(self, handle: None, owner: type) -> Self: ...
    @overload
    def __get__(self, handle: AwaitedVerbs, owner: type) -> Callable[P, Coroutine[Any, Any, R]]: ...
    @overload
    def __get__(self, handle: BlockingVerbs, owner: type) -> Callable[P, R]: ...
    def __get__(self, handle: Any, owner: type) -> Any:
        if handle is None:
            return self

        @wraps(self._kind, updated=())
        def verb(*args: P.args, **kwargs: P.kwargs) -> Any:
            return handle._invoke(self._kind(*args, **kwargs))

        return verb


class Verbs:
    whoami = Verb(sessions.WhoAmI)

    pub = Verb(topics.Publish)
    pub_many = Verb(topics.PublishMany)
    topics = Verb(topics.ListTopics)
    send = Verb(direct_messages.Send)
    send_parent = Verb(direct_messages.SendToParent)
    send_children = Verb(direct_messages.SendToChildren)
    conversation = Verb(direct_messages.ListConversation)
    message = Verb(direct_messages.Show)
    search = Verb(searching.Search)
    watch = Verb(status.Watch)
    read = Verb(reading.Read)
    wait = Verb(reading.WaitForMessages)
    ack = Verb(reading.Ack)

    page = Verb(pages.ReadThePage)
    arm = Verb(pages.Arm)
    hold_page = Verb(pages.HoldMail)
    ack_page = Verb(pages.AckPage)

    request = Verb(requests.MakeRequest)
    delegate = Verb(requests.Delegate)
    respond = Verb(requests.Respond)
    wait_requests = Verb(requests.WaitForOutcomes)
    cancel_request = Verb(requests.Cancel)
    requests = Verb(requests.ListRequests)

    schedule = Verb(scheduled.Schedule)
    unschedule = Verb(scheduled.Unschedule)
    scheduled = Verb(scheduled.ListScheduled)

    create_queue = Verb(queue_creation.CreateQueue)
    set_queue = Verb(queue_changes.SetQueue)
    queue = Verb(queues.ShowQueue)
    join_queue = Verb(queues.JoinQueue)
    leave_queue = Verb(queues.LeaveQueue)
    pause_queue = Verb(queues.PauseQueue)
    resume_queue = Verb(queues.ResumeQueue)
    set_queue_budget = Verb(queues.SetQueueBudget)
    delete_queue = Verb(queues.DeleteQueue)
    queues = Verb(queues.ListQueues)
    add_tasks = Verb(tasks.AddTasks)
    take_task = Verb(tasks.TakeTask)
    give_back_task = Verb(tasks.GiveBackTask)
    retry_task = Verb(retrying.RetryTask)
    cancel_tasks = Verb(tasks.CancelTasks)
    queue_diff = Verb(coding_queues.ShowDiff)
    verify_queue = Verb(coding_queues.VerifyQueue)
    move_queue = Verb(coding_queues.MoveQueue)
    wait_queue = Verb(tasks.WaitForQueue)
    ask_approval = Verb(approvals.AskForApproval)
    wait_approval = Verb(approvals.WaitForVerdict)
    approve = Verb(approvals.Approve)
    deny = Verb(approvals.Deny)
    approvals = Verb(approvals.ListApprovals)

    stop = Verb(runs.Stop)
    kill = Verb(runs.Kill)
    resume = Verb(runs.Resume)
    interrupt = Verb(runs.Interrupt)
    return_ = Verb(runs.Return)
    logs = Verb(logs.Logs)

    new_session = Verb(session_creation.CreateSession)
    register = Verb(session_registration.Register)
    session = Verb(sessions.ShowSession)
    watch_session = Verb(sessions.WatchSession)
    set_state = Verb(sessions.SetState)
    set_budget = Verb(budgets.SetSessionBudget)
    budget_left = Verb(budgets.ShowBudgetLeft)
    delete_session = Verb(sessions.DeleteSession)
    sessions = Verb(sessions.ListSessions)

    create_room = Verb(rooms.CreateRoom)
    room = Verb(rooms.ShowRoom)
    join = Verb(rooms.Join)
    leave = Verb(rooms.Leave)
    post = Verb(rooms.Post)
    delete_room = Verb(pruning.DeleteRoom)
    context = Verb(rooms.ShowContext)
    append_context = Verb(rooms.AppendContext)
    edit_context = Verb(rooms.EditContext)
    context_history = Verb(rooms.ContextHistory)
    rooms = Verb(rooms.ListRooms)

    notify = Verb(jail.Notify)
    jailed = Verb(jail.ListJail)
    show_jailed = Verb(jail.ShowJailed)
    release = Verb(jail.ReleaseJailed)
    reject = Verb(jail.RejectJailed)

    init_project = Verb(projects.InitProject)
    remove_project = Verb(projects.RemoveProject)
    projects = Verb(projects.ListProjects)
    remove_host = Verb(hosts.RemoveHost)
    hosts = Verb(hosts.ListHosts)
    fleet_status = Verb(status.ShowFleetStatus)
    try_alerts = Verb(status.TryAlerts)
    needs = Verb(status.ListNeeds)
    usage_history = Verb(budgets.ShowUsageHistory)
    dismiss = Verb(status.Dismiss)

    create_token = Verb(tokens.CreateToken)
    revoke_token = Verb(tokens.RevokeToken)
    rotate_token = Verb(tokens.RotateToken)
    tokens = Verb(tokens.ListTokens)

    prune = Verb(pruning.Prune)
    status = Verb(daemon.ShowStatus)
    metrics = Verb(metrics.ShowMetrics)
    reload = Verb(daemon.Reload)
    config = Verb(daemon.ShowConfig)


class AwaitedVerbs(Verbs):
    """To a type checker, each verb of this is a coroutine."""


class BlockingVerbs(Verbs):
    """To a type checker, each verb of this returns its result."""
