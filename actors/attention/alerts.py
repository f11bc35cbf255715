"""The text of an alert, and its targets. A process sends it, so a hung target blocks nothing.

A URL may hold a password. It is in no argument, log or error, and neither is a target's output.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import groupby

import orjson
import trio
from attrs import evolve, field, frozen

from ...storage.addresses import readable
from ...storage.errors import missing_extra
from ...storage.project_names import shown
from ...storage.queue_results import QueueResult
from ..base.codec import encoder_for
from ..base.text import one_line, reveal_invisible, shell_word
from ..config.settings import Alerts, without_its_secret
from . import apprise_sender
from .needs import Need

_TIMEOUT_SECONDS = 30
_SHOWN_PER_KIND = 3
_BODY_CHARACTERS = 1500  # with the closing line, within the 2,000 that Discord takes
_SHOWS_ALL = "moot status"


@frozen
class Alert:
    """One alert. `body` is for a person, and may leave entries out. `needs_you` has them all.

    The alert for a queue that has settled has its result as `settled`, and no entries.
    """

    title: str
    body: str
    needs_you: tuple[Need, ...]
    settled: QueueResult | None = None


TEST_ALERT = Alert("moot: a test", "Alerts from moot reach you here.", ())


def alert_of(needs: Sequence[Need], *, include_text: bool, origin: str) -> Alert:
    """Build the alert for some needs. Links go to the web app at `origin`, and sign nobody in."""
    page = f"{origin}/#/overview/"
    entries = tuple(
        evolve(need, text=need.text if include_text else "", link=origin and page + need.id)
        for need in needs
    )
    counts = ", ".join(f"{len(alike):,} {alike[0].kind}" for alike in _group_by_kind(entries))
    return Alert(f"moot needs you: {counts}", _bodies(entries)[0], entries)


def alert_of_result(result: QueueResult, project: str) -> Alert:
    """Build the alert for a queue that has settled. Its commands are for use in `project`."""
    name, landed = shown(result.queue, project), result.landed
    counts = {"done": result.done} if landed is None else {"landed": landed}
    counts["failed"] = result.failed
    others = {"unchanged": 0 if landed is None else result.done - landed}
    others["cancelled"] = result.cancelled
    counts |= {state: count for state, count in others.items() if count}
    summary = f"{name} has settled: {', '.join(f'{n:,} {state}' for state, n in counts.items())}"
    amounts = [f"${usd:,.{4 if usd < 0.1 else 2}f}"] if (usd := result.cost_usd) else []
    amounts += [f"{result.tokens:,} tokens"] if result.tokens else []
    cost = f"It cost {' and '.join(amounts)}." if amounts else "No cost was reported."
    lines = [f"{summary}. {cost}", f"moot queue show {shell_word(name)}"]
    lines += [f"moot queue retry {shell_word(name)} --failed"] if result.failed else []
    return Alert(f"moot: {summary}", "\n".join(lines), (), result)


def _bodies(entries: Sequence[Need]) -> list[str]:
    """Return ever shorter bodies. None cuts a command or link, which could change its meaning."""
    paragraphs: list[str] = []
    for need in (need for alike in _group_by_kind(entries) for need in alike[:_SHOWN_PER_KIND]):
        if len("\n\n".join([*paragraphs, _format_need(need)])) <= _BODY_CHARACTERS:
            paragraphs.append(_format_need(need))

    def closing(shown: int) -> list[str]:
        rest = len(entries) - shown
        return [f"And {rest:,} more: {_SHOWS_ALL}"] if rest else []

    bodies = ["\n\n".join(paragraphs[:n] + closing(n)) for n in range(len(paragraphs), 0, -1)]
    if paragraphs:
        headline = paragraphs[0].partition("\n")[0]
        bodies.append("\n".join([headline, *(closing(1) or [_SHOWS_ALL])]))
    return [*bodies, _SHOWS_ALL]


def _group_by_kind(entries: Sequence[Need]) -> list[list[Need]]:
    return [list(alike) for _, alike in groupby(entries, lambda need: need.kind)]


def _format_need(need: Need) -> str:
    """Format a need with one line for each part, so an agent's text cannot pass for an entry."""
    about = readable(f"{need.session}: {need.cause}".removeprefix(": "))
    lines = [f"{about} ({need.kind})", need.text and f"| {need.text}", need.command, need.link]
    return "\n".join(one_line(reveal_invisible(line), 400) for line in lines if line)


@frozen
class Target:
    """Where alerts go: either a `url` or a `command`. `label` names it to people."""

    id: str
    label: str
    url: str = field(default="", repr=False)
    command: tuple[str, ...] = field(default=(), repr=False)

    async def send(self, alert: Alert) -> str:
        """Send an alert, and return why that failed, or ""."""
        command, stdin = self.command, encoder_for("")(alert) + b"\n"
        if self.url:
            command = (sys.executable, "-P", apprise_sender.__file__)
            bodies = _bodies(alert.needs_you) if alert.needs_you else [alert.body]
            stdin = orjson.dumps({"url": self.url, "title": alert.title, "bodies": bodies})
        try:
            with trio.fail_after(_TIMEOUT_SECONDS):
                code = await _run(command, stdin)
        except trio.TooSlowError:
            return f"it did not finish within {_TIMEOUT_SECONDS} seconds"
        except OSError as error:
            return f"it could not be started: {error.strerror}"
        if self.url and code == apprise_sender.NO_APPRISE:
            return missing_extra("it", "alerts").message.removesuffix(".")
        if self.url and code in apprise_sender.FAILURES:
            return apprise_sender.FAILURES[code]
        return f"it exited with code {code}" if code else ""


@lru_cache(maxsize=1)  # it is called after each commit
def targets_of(settings: Alerts, fingerprint: Callable[[bytes], str]) -> dict[str, Target]:
    """Return the configured URLs and command as targets, by their fingerprints."""
    targets = [
        Target(fingerprint(url.encode()), f"URL {number} ({without_its_secret(url)})", url)
        for number, url in enumerate(settings.urls, start=1)
    ]
    if command := settings.command:
        id = fingerprint(orjson.dumps(command))
        targets.append(Target(id, f"the command {command[0]}", command=command))
    return {target.id: target for target in targets}


async def _run(command: Sequence[str], stdin: bytes) -> int:
    finished = await trio.run_process(
        command,
        stdin=stdin,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        check=False,
        start_new_session=True,
        deliver_cancel=_kill_with_its_children,
    )
    return finished.returncode


async def _kill_with_its_children(process: trio.Process) -> None:
    with suppress(OSError):
        os.killpg(process.pid, signal.SIGKILL)
