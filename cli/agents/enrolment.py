"""Binds a conversation to its session, at the first hook that its process fires."""

import os
import re
from contextlib import closing
from typing import Any

from ...gateway.endpoint import Endpoint
from ...gateway.link import Link
from .bindings import Binding, Lock
from .processes import agent_process, has_inherited_its_identity, is_alive

Json = dict[str, Any]

_FOLDER_CHARACTERS = 24


def enrol(agent: str, event: Json, endpoint: Endpoint) -> Binding | None:
    """None if the conversation, or the session in the environment, is another agent's."""
    process = agent_process()
    conversation = event["session_id"]
    is_named = not endpoint.is_operator
    if is_named and has_inherited_its_identity(process):
        return None
    with Lock(endpoint.home), closing(Link(endpoint, patience=0)) as link:
        living = _without_the_dead(Binding.all(endpoint.home))
        for binding in living:
            if binding.conversation == conversation:
                return binding if binding.pid == process.pid else None
        own = [binding for binding in living if binding.pid == process.pid]
        if is_named:
            session = link.call("session.show", {})
            holder = next((b for b in living if b.session_id == session["id"]), None)
            if holder and not (holder in own and _replaces_a_conversation(agent, event)):
                return None
        else:
            # One Codex process may serve many windows, so there each conversation is a session.
            changes = own and agent != "codex" and _replaces_a_conversation(agent, event)
            holder = own[0] if changes else None
            session = {"id": holder.session_id} if holder else _session_of(link, conversation)
        ends_session = not endpoint.token and session.get("mode", "external") == "external"
        notes = {"primed": session.get("conversation") == conversation}
        if ends_session:
            session = _register(endpoint, session["id"], agent, event, process.pid)
        content = {"session_id": session["id"], "session_name": session["name"], "notes": notes}
        content |= {"pid": process.pid, "born": process.create_time(), "ends_session": ends_session}
        binding = Binding(endpoint.home, conversation, content)
        if holder:
            holder.remove()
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


def _replaces_a_conversation(agent: str, event: Json) -> bool:
    """As `/clear` and `/resume` do. Codex calls its `/new` a start-up."""
    is_start = event["hook_event_name"] == "SessionStart"
    return is_start and (agent == "codex" or event.get("source") != "startup")


def _session_of(link: Link, conversation: str) -> Json:
    """The session that last had the conversation, or a new one that takes its id."""
    sessions: list[Json] = []
    more = True
    while more:
        page = link.call("session.list", {"offset": len(sessions)})
        sessions, more = sessions + page["sessions"], page["more"]
    known = (s for s in sessions if s["mode"] == "external")
    return next((s for s in known if s.get("conversation") == conversation), {"id": conversation})


def _register(endpoint: Endpoint, id: str, agent: str, event: Json, pid: int) -> Json:
    cwd = event.get("cwd") or os.getcwd()
    params = {"id": id, "name": _default_name(agent, cwd), "pid": pid, "cwd": cwd}
    params |= {"conversation": event["session_id"], "path": os.environ.get("PATH", "")}
    with closing(Link(Endpoint(endpoint.home, endpoint.url), patience=0)) as as_operator:
        return as_operator.call("session.register", params)
