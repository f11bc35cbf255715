"""The doctor's checks of what is stored: what needs a person, cannot start, or is stuck."""

import os
import shutil
import sys
from collections.abc import Collection, Iterator
from importlib.util import find_spec

from attrs import evolve

from ...actors.attention.causes import FinderContext
from ...actors.attention.needs import NeedsYou
from ...actors.base.home import Home
from ...actors.base.text import counted, shell_word
from ...actors.base.version import VERSION
from ...actors.config.profiles import profile_of
from ...actors.config.settings import Config
from ...actors.hosts.registration import all_hosts
from ...actors.mail.backlog import oldest_waking_mail
from ...actors.writer.environments import EnvironmentStore, open_environment_store, variables_of
from ...storage.addresses import OPERATOR, inbox_of, readable
from ...storage.errors import missing_extra
from ...storage.project_names import shown
from ...storage.records import Session
from ...storage.store import Store
from ..output.render import format_time
from .findings import Finding, fault, ok, warning

_NEEDS_SHOWN = 20


def check_sessions(store: Store, config: Config, home: Home) -> Iterator[Finding]:
    """Report the local sessions that cannot start, or have lost environment variables."""
    files = open_environment_store(store, home)
    for session in _sessions(store):
        if session.mode != "external" and not (session.ended or session.host):
            yield from _find_start_blockers(session, config, files)
            if files.has_lost(session.environment):
                yield warning(
                    f"{session.name} has lost variables of its environment, as after a restore.",
                    f"`moot session resume {shell_word(session.name)}` gives it yours.",
                )


def _find_start_blockers(
    session: Session, config: Config, files: EnvironmentStore
) -> Iterator[Finding]:
    """Yield a fault if the session's profile, folder or program is missing."""

    def blocked(cause: str, remedy: str) -> Finding:
        kill = f"`moot session kill {shell_word(session.name)}`"
        return fault(f"{session.name} cannot start: {cause}.", f"{remedy}, or {kill}.")

    profile = config.agents.get(session.agent)
    if session.agent and not profile:
        yield blocked(f"there is no profile {session.agent}", "Put it back into config.toml")
    elif session.cwd and not os.path.isdir(session.cwd):
        yield blocked(f"its folder {session.cwd} is gone", "Make the folder again")
    elif command := (profile or profile_of(session.command)).command:
        program = os.path.join(session.cwd, command[0]) if "/" in command[0] else command[0]
        path = variables_of(files.chosen_for(session)).get("PATH", session.path)
        if not shutil.which(program, path=path or None):
            yield blocked(f"{command[0]} is not on its PATH", "Install it")


def check_needs(store: Store, config: Config) -> Iterator[Finding]:
    """Warn of what needs a person, listing the first entries and counting the rest."""
    viewer = store.projects.viewer_for_the_operator()
    needs = NeedsYou.find(FinderContext(store, config, viewer)).entries()
    for need in needs[:_NEEDS_SHOWN]:
        words = (shown(need.session, viewer), readable(need.cause, viewer))
        about = ": ".join(filter(None, words)).removesuffix(".")
        yield warning(f"{about} ({need.kind}).", f"Run `{need.command}`.")
    if rest := len(needs[_NEEDS_SHOWN:]):
        yield warning(f"There are {rest:,} more.", "Run `moot status --all`.")
    if not needs:
        yield ok("Nothing does.")


def check_hosts(store: Store) -> Iterator[Finding]:
    """Report each host's state and version. `check_needs` reports those that block work."""
    hosts = all_hosts(store)
    for host in hosts:
        if host.state == "present" and host.version not in ("", VERSION):
            detail = f"The host {host.name} runs moot {host.version}, and this is {VERSION}."
            yield warning(detail, "Install the same on both, and restart them.")
    states = ", ".join(f"{host.name} is {host.state}" for host in hosts)
    yield ok(f"{states or 'There are none'}.")


def check_alerts(store: Store, config: Config) -> Iterator[Finding]:
    """Report alerts that lack their optional package, or whose delivery is failing."""
    alerts = config.alerts
    if not (alerts.urls or alerts.command):
        yield ok("None are set up.")
    elif alerts.urls and not find_spec("apprise"):
        yield fault(missing_extra("[alerts] urls", "alerts").message)
    elif failures := store.alerts.failures():
        for failure in failures:
            yield fault(
                f"Alerts to {failure.label} have failed since {format_time(failure.since)}: "
                f"{failure.error}.",
                "They are retried. Mend the cause, and run `moot alerts test`.",
            )
    else:
        yield ok("None has failed.")


def check_mail(store: Store, listening: Collection[str] | None) -> Iterator[Finding]:
    """Report stuck mail. `listening` has the sessions that wait for mail; None if no daemon."""
    checked = (_check_unread_mail(store, session, listening) for session in _sessions(store))
    findings = list(filter(None, checked))
    if unread := _count_unread(store, OPERATOR):
        detail = f"You have {counted(unread, 'unread message')}."
        findings.append(warning(detail, "Run `moot msg inbox --ack`."))
    yield from findings or [ok("None is stuck.")]


def _check_unread_mail(
    store: Store, session: Session, listening: Collection[str] | None
) -> Finding | None:
    """Return a finding if a session will not read its mail, and no other check says so."""
    if not (unread := _count_unread(store, session.id)):
        return None
    name = shell_word(session.name)
    has = f"{session.name} has {counted(unread, 'unread message')}"
    if session.state == "needs-input" or (session.reason == "exited" and not session.is_dismissed):
        return None  # `check_needs` has it
    if session.ended and session.works_for:
        return None  # its queue has tried the task again, or lists it as failed
    if session.ended:
        return warning(
            f"{has}, and has ended ({session.reason}).",
            f"See them with `moot msg list {name}`. Then `moot session resume {name}`, "
            f"or `moot session delete {name}`.",
        )
    if session.wake_failures or session.ignored_hints:
        return fault(
            f"{has}, and waking it has failed ({session.cause or 'it does not read them'}).",
            f"Read `moot session logs {name}`, mend the cause, and `moot session resume {name}`.",
        )
    if session.state != "awaiting" or session.id in (listening or ()):
        return None
    if session.mode == "external":
        detail = f"{has}, and is idle with no pager."
        return warning(detail, "Prompt it, or have it run `moot page arm`.")
    if not oldest_waking_mail(store, session):
        detail = f"{has} that will not wake it: sent as quiet, or before it was stopped."
        return warning(detail, f"Send it a message, or run `moot session resume {name}`.")
    if listening is None:
        return warning(f"{has}, and no daemon to wake it.", "Run `moot daemon start`.")
    return None


def _sessions(store: Store) -> Iterator[Session]:
    """Yield all sessions, with names and causes as the operator sees them."""
    viewer = store.projects.viewer_for_the_operator()
    for each in store.sessions.list_oldest_first(sys.maxsize).values():
        yield evolve(each, name=shown(each.name, viewer), cause=readable(each.cause, viewer))


def _count_unread(store: Store, owner: str) -> int:
    return store.streams.summary(inbox_of(owner), owner).unread
