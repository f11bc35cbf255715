"""Binds a conversation to its session, at the first hook that its process fires."""

import os
import re
from contextlib import closing

from psutil import Process

from ...actors.adapters.base import LightAdapter, Moment
from ...actors.base.processes import process_start_stamp
from ...gateway.client.blocking import BlockingClient
from ...gateway.client.endpoint import Endpoint, Json
from ..runs.environment import environment_to_hand_on
from .bindings import Binding, Lock
from .processes import agent_process, has_inherited_its_identity, is_alive

_FOLDER_CHARACTERS = 24


def enrol(adapter: LightAdapter, moment: Moment, event: Json, endpoint: Endpoint) -> Binding | None:
    """Return the event's binding, or None if its conversation or session is another agent's."""
    process = agent_process(adapter)
    conversation = event["session_id"]
    is_named = not (endpoint.is_operator or endpoint.has_named_token)
    if is_named and has_inherited_its_identity(process):
        return None
    with Lock(endpoint.home), closing(BlockingClient(endpoint, reconnect_timeout=0)) as link:
        living = _without_the_dead(Binding.all(endpoint.home))
        if bound := next((b for b in living if b.conversation == conversation), None):
            return bound if bound.pid == process.pid else None
        if is_named:
            session = link.call("session.show", {})
            holder = next((b for b in living if b.session_id == session["id"]), None)
        else:
            # A session stays with its process, unless that serves several conversations.
            is_new = adapter.shares_its_process or event.get("source") == "startup"
            holder = next((b for b in living if b.pid == process.pid and not is_new), None)
            session = {"id": holder.session_id if holder else conversation}
            if not holder and endpoint.is_operator:  # for an `enrol` token, the daemon looks it up
                session = _session_of(link, conversation)
        if holder:
            # As after /clear or /resume. Any other hook is a latecomer from before those.
            if holder.pid != process.pid or moment not in ("start", "prompt"):
                return None
            holder.remove()
        return _bind(adapter.name, event, endpoint, session, process)


def _bind(agent: str, event: Json, endpoint: Endpoint, session: Json, process: Process) -> Binding:
    notes = {"primed": session.get("conversation") == event["session_id"]}
    may_register = endpoint.has_named_token or not endpoint.token
    ends_session = may_register and session.get("mode", "external") == "external"
    if ends_session:
        session = _register(endpoint, session["id"], agent, event, process.pid)
    content = {
        "agent": agent,
        "session_id": session["id"],
        "session_name": session["name"],
        "pid": process.pid,
        "born": process_start_stamp(process.pid),
        "ends_session": ends_session,
        "notes": notes,
        "token": session["token"] if endpoint.has_named_token else "",
    }
    binding = Binding(endpoint.home, event["session_id"], content)
    binding.write()
    return binding


def _default_name(agent: str, folder: str) -> str:
    words = re.findall(r"\w+", os.path.basename(folder)[:_FOLDER_CHARACTERS])
    return "-".join([agent, *words])


def _without_the_dead(bindings: list[Binding]) -> list[Binding]:
    living = list(filter(is_alive, bindings))
    for binding in bindings:
        if binding not in living:
            binding.remove()
    return living


def _session_of(link: BlockingClient, conversation: str) -> Json:
    """The session that last had the conversation, or a new one that takes its id."""
    sessions = link.call_for_all("session.list", "sessions", {"all_projects": True})
    known = (s for s in sessions if s["mode"] == "external")
    return next((s for s in known if s.get("conversation") == conversation), {"id": conversation})


def _register(endpoint: Endpoint, id: str, agent: str, event: Json, pid: int) -> Json:
    cwd = event.get("cwd") or os.getcwd()
    params: Json = {"id": id, "name": _default_name(agent, cwd), "pid": pid, "cwd": cwd}
    params |= {"conversation": event["session_id"], "path": os.environ.get("PATH", "")}
    if not endpoint.url:
        params["environment"] = environment_to_hand_on()
    if endpoint.has_named_token:
        endpoint.home.machine_id()  # the connection then says on which machine the pid is
    with closing(BlockingClient(endpoint.with_query({}), reconnect_timeout=0)) as as_operator:
        return as_operator.call("session.register", params)
