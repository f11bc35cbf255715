"""Binding a conversation to its session, at the first hook that the agent's process fires."""

import os
import re
from contextlib import closing

from ...actors.adapters.base import LightAdapter, Moment
from ...actors.base.home import Home
from ...actors.base.processes import process_start_stamp
from ...gateway.client.blocking import BlockingClient
from ...gateway.client.endpoint import Endpoint, Json
from ..spawning.variable_rules import environment_to_hand_on
from .bindings import Binding, lock_bindings
from .processes import find_agent_process, has_inherited_identity, is_alive

_FOLDER_CHARACTERS = 24


def enrol(adapter: LightAdapter, moment: Moment, event: Json, endpoint: Endpoint) -> Binding | None:
    """Return the event's binding, or None if its conversation or session is another agent's."""
    process = find_agent_process(adapter)
    conversation = event["session_id"]
    has_identity = not (endpoint.is_operator or endpoint.has_named_token)
    if has_identity and has_inherited_identity(process):
        return None
    with (
        lock_bindings(endpoint.home),
        closing(BlockingClient(endpoint, reconnect_timeout=0)) as client,
    ):
        living = _prune_bindings(endpoint.home)
        if bound := next((b for b in living if b.conversation == conversation), None):
            return bound if bound.pid == process.pid else None
        if has_identity:
            session = client.call("session.show", {})
            previous = next((b for b in living if b.session_id == session["id"]), None)
        else:
            # A session stays with its process, unless that serves several conversations.
            is_new = adapter.shares_its_process or event.get("source") == "startup"
            previous = next((b for b in living if b.pid == process.pid and not is_new), None)
            session = {"id": previous.session_id if previous else conversation}
            if (
                not previous and endpoint.is_operator
            ):  # for an `enrol` token, the daemon looks it up
                session = _find_session(client, conversation)
        if previous:
            # /clear or /resume replaces a conversation. Other hooks are late ones of the old one.
            if previous.pid != process.pid or moment not in ("start", "prompt"):
                return None
            previous.remove()
        return _new_binding(adapter.name, event, endpoint, session, process.pid)


def _new_binding(agent: str, event: Json, endpoint: Endpoint, session: Json, pid: int) -> Binding:
    """Write a binding, after registering the session if the agent was started by hand."""
    notes = {"primed": session.get("conversation") == event["session_id"]}
    may_register = endpoint.has_named_token or not endpoint.token
    ends_session = may_register and session.get("mode", "external") == "external"
    if ends_session:
        session = _register(endpoint, session["id"], agent, event, pid)
    content = {
        "agent": agent,
        "session_id": session["id"],
        "session_name": session["name"],
        "pid": pid,
        "born": process_start_stamp(pid),
        "ends_session": ends_session,
        "notes": notes,
        "token": session["token"] if endpoint.has_named_token else "",
    }
    binding = Binding(endpoint.home, event["session_id"], content)
    binding.write()
    return binding


def _prune_bindings(home: Home) -> list[Binding]:
    """Remove the bindings of dead agents, and return the others."""
    bindings = Binding.all(home)
    living = list(filter(is_alive, bindings))
    for binding in {*bindings} - {*living}:
        binding.remove()
    return living


def _find_session(client: BlockingClient, conversation: str) -> Json:
    """Return the session that last had the conversation, or else the id for a new one."""
    sessions = client.call_for_all("session.list", "sessions", {"all_projects": True})
    known = (s for s in sessions if s["mode"] == "external")
    return next((s for s in known if s.get("conversation") == conversation), {"id": conversation})


def _register(endpoint: Endpoint, id: str, agent: str, event: Json, pid: int) -> Json:
    """Register a hand-started agent's session, named after the agent and its folder."""
    cwd = event.get("cwd") or os.getcwd()
    name = "-".join([agent, *re.findall(r"\w+", os.path.basename(cwd)[:_FOLDER_CHARACTERS])])
    params: Json = {"id": id, "name": name, "pid": pid, "cwd": cwd}
    params |= {"conversation": event["session_id"], "path": os.environ.get("PATH", "")}
    if not endpoint.url:
        params["environment"] = environment_to_hand_on()
    if endpoint.has_named_token:
        endpoint.home.machine_id()  # the connection then says on which machine the pid is
    with closing(BlockingClient(endpoint.with_query({}), reconnect_timeout=0)) as as_operator:
        return as_operator.call("session.register", params)
