"""When mail that moot has written out counts as read.

Theory of operation
-------------------

Mail is read once its reader has it. A person or a script has whatever a command prints. A model may
not: its agent can cut the output, give it to a subagent, or drop it after an interrupt. So mail for
a model is first only *claimed* (`page.hold`): the daemon keeps it unread, but off later Pages. A
hook marks it read when there is evidence that it arrived, or releases the claim so that it is shown
again. Commands and hooks are separate processes, so they share a file with two lists.

`printed` has a fingerprint of each text that a command or an MCP tool wrote out. The hook after the
tool call marks the mail read if it finds the whole text in the result. A subagent's result does not
count, since the mail is its parent's. The end of the turn releases whatever was not found.

`attached` has the texts that hooks gave the agent. An interrupt or another hook may drop a prompt,
so mail that goes with one stays claimed until a later hook shows that the model has replied. Other
attached mail is marked read at once. Its text stays in the list until the hook has finished, so if
that hook is killed, the next one repeats the text.
"""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager, suppress
from zlib import crc32

from ...actors.base.fast_imports import cast, json
from ...actors.base.home import write_atomically
from ...actors.base.text import quoted
from ...gateway.client.endpoint import Json
from ...storage.errors import MootError
from .bindings import Binding, lock_bindings

CallDaemon = Callable[[str, Json], object]

# Tools run in parallel, so another tool's hook may come just before the one that confirms the mail.
_CONFIRMATION_GRACE_SECONDS = 2
_MAX_KEPT_FOR_SCRIPTS = 1000
_REPEAT_HEADING = (
    "This mail is marked read, but may not have been seen. moot msg list has all of it:"
)
_NEXT_HOOK = (
    -1
)  # In place of a hook's process id, this means that the next hook must repeat the text.
_OPENING_CHARACTERS = 48


def mark_read(call: CallDaemon, marks: Sequence[Json]) -> None:
    """Mark mail read. A mark has the parameters of `page.ack`, or with a `topic` of `msg.ack`."""
    by_topic: defaultdict[str, list[Json]] = defaultdict(list)
    for mark in marks:
        if "topic" in mark:
            by_topic[mark["topic"]].append(mark)
        else:
            call("page.ack", mark)
    for topic, members in by_topic.items():
        seqs = [seq for mark in members for seq in mark["seqs"]]
        through = max(mark["through"] for mark in members)
        call("msg.ack", {"topic": topic, "seqs": seqs, "through": through})


class MailClaims:
    """The mail on its way to one session's model, in a file that commands and hooks share."""

    def __init__(self, binding: Binding, call: CallDaemon) -> None:
        self._binding = binding
        self._path = binding.home.file("agents", binding.session_id.replace("/", "%2F") + ".mail")
        self._call = call

    @property
    def has_an_agent(self) -> bool:
        """Whether the agent is alive. One that was killed leaves its binding behind."""
        return not _has_died(self._binding.pid)

    @property
    def is_empty(self) -> bool:
        return not any(self._read().values())

    def await_confirmation(
        self, shown: Sequence[tuple[str, Json]], receipt: Sequence[Json], *, script: int, query: str
    ) -> None:
        """Record and claim the mail that a command has printed, until a hook confirms it.

        `script` is the command's process group or 0, and `query` names what it read.
        """
        origin = {"script": script, "query": query, "at": time.time()}
        printed = [_fingerprint(text) | origin | {"mark": mark} for text, mark in shown]
        with suppress(OSError):  # a sandbox may forbid the file, and the mail is then shown again
            with self._editing() as mail:
                mail["printed"] += printed
            self._call("page.hold", {"receipt": receipt})

    def last_seq_printed(self, script: int, query: str) -> int:
        """Return the last seq printed to a script, so that its loop can pass unconfirmed mail."""
        printed = self._read()["printed"] if script else []
        own = (p for p in printed if (p["script"], p["query"]) == (script, query))
        return max((seq for entry in own for seq in entry["mark"]["seqs"]), default=0)

    def tool_finished(self, event: Json) -> None:
        """Mark read the mail in a tool's result, and release claims that no result can confirm."""
        if not (printed := self._read()["printed"]):
            return
        output = self._binding.adapter.tool_output(event)
        compact = _without_spaces(output)
        arrived = [entry for entry in printed if _contains_text(compact, entry)]
        # Some agents do not say which hooks are a subagent's, so any may be while one runs.
        if event.get("agent_id") or self._binding.notes.get("delegations"):
            texts = [entry["marked"] for entry in arrived if "marked" in entry]
            self._record_attached([_attachment(text, event, hook=_NEXT_HOOK) for text in texts])
        elif marks := [entry["mark"] for entry in arrived if "marked" not in entry]:
            if self._binding.adapter.drops_unanswered_input:
                self._record_attached([_attachment(quoted(output), event, hook=0)])
            with suppress(MootError):  # the mail is shown again, and the hook has more to do
                mark_read(self._call, marks)
        missing = [entry for entry in printed if entry not in arrived]
        recently = time.time() - _CONFIRMATION_GRACE_SECONDS
        if _running_scripts(missing) or any(entry["at"] > recently for entry in missing):
            self._forget_printed(arrived)
        else:
            self._call("page.hold", {"receipt": []})
            self._forget_printed(printed)

    def turn_ended(self) -> None:
        """Release the claims on all printed mail that no tool's result has confirmed."""
        if printed := self._read()["printed"]:
            self._call("page.hold", {"receipt": []})
            running = _running_scripts(printed)
            kept = [entry for entry in printed if entry["script"] in running]
            self._forget_printed(printed, but=kept[-_MAX_KEPT_FOR_SCRIPTS:])

    def keep_in_case_of_a_subagent(self) -> None:
        """Save the Page before `msg ack` marks it, so the parent gets it if a subagent ran that."""
        page = cast(Json, self._call("page.read", {"peek": True}))
        if page["notices"] or page["requests"] or page["messages"]:
            origin: Json = {"script": 0, "query": "", "at": time.time(), "mark": {"seqs": []}}
            with suppress(OSError), self._editing() as mail:
                mail["printed"].append(_fingerprint("") | origin | {"marked": page["text"]})

    def attach(self, text: str, receipt: Sequence[Json], event: Json, *, droppable: bool) -> None:
        """Record the text that this hook has written out, and mark or claim its mail. Call it last.

        `droppable` says that an interrupt or another hook may still keep the text from the model.
        """
        own = os.getpid()
        if not droppable:
            self._replace_own_attachments([_attachment(text, event, hook=own)])
            if receipt:
                mark_read(self._call, [{"receipt": receipt}])
            self._replace_own_attachments([])
            return
        if receipt:
            self._record_attached([_attachment(text, event, hook=own) | {"receipt": receipt}])
            self.claim([receipt])
        with self._editing() as mail:
            for attached in mail["attached"]:
                if attached["hook"] == own:
                    attached |= {"hook": 0, "event": _event_id(event)}

    def claim(self, receipts: Sequence[Sequence[Json]]) -> None:
        """Keep the mail of these receipts off the Page until it is marked or the turn ends."""
        for receipt in receipts:
            self._call("page.hold", {"receipt": receipt, "lasting": True})

    def attached_earlier(self, event: Json) -> list[Json]:
        """Return what the hooks of earlier events have attached, and the model has not answered."""
        return [a for a in self._read()["attached"] if _is_from_earlier_hook(a, event)]

    def has_attached_to(self, event: Json) -> bool:
        """Return whether this event already has mail, as happens if hooks are installed twice."""
        attached = self._read()["attached"]
        return any("receipt" in a and a["event"] == _event_id(event) for a in attached)

    def is_unanswered_wake(self, text: str) -> bool:
        """Return whether the pager has already woken the agent with this text, with no reply."""
        wake = _attachment(text, {}, hook=0)  # The pager has no event.
        return any(wake.items() <= attached.items() for attached in self._read()["attached"])

    def receipts_in_prompt(self, event: Json) -> list[list[Json]]:
        """Return the receipt of each Page that an earlier hook has put into this prompt."""
        prompt, earlier = str(event.get("prompt")), self.attached_earlier(event)
        return [a["receipt"] for a in earlier if "receipt" in a and a["text"] in prompt]

    def model_replied(self, event: Json) -> None:
        """Mark read the mail that earlier hooks attached, since the model has seen it."""
        if seen := self.attached_earlier(event):
            mark_read(self._call, [{"receipt": a["receipt"]} for a in seen if "receipt" in a])
            with self._editing() as mail:
                mail["attached"] = [a for a in mail["attached"] if a not in seen]

    def take_lost(self, event: Json, *, interrupted: bool) -> str:
        """Release the claims on dropped mail, and return any marked mail that must be repeated.

        That is the text of a killed hook, of a subagent's `msg ack` and, if `interrupted`, of a
        result that had no reply. A text that this event would alter waits for a later event.
        """
        if not self._read()["attached"]:
            return ""
        # An agent may go on with a turn, or wake, by submitting a hook's text as a prompt.
        prompt = str(event.get("prompt"))

        def is_lost(attached: Json) -> bool:
            if attached["hook"]:
                return attached["hook"] == _NEXT_HOOK or _has_died(attached["hook"])
            may_be_dropped = interrupted or ("prompt" in event and "receipt" in attached)
            is_unanswered = may_be_dropped and _is_from_earlier_hook(attached, event)
            return is_unanswered and attached["text"] not in prompt

        with self._editing() as mail:
            lost = list(filter(is_lost, mail["attached"]))
            unread = [attached for attached in lost if "receipt" in attached]
            mail["attached"] = [a for a in mail["attached"] if a not in unread]
            claimed = [a["receipt"] for a in mail["attached"] if "receipt" in a]
            marked = [attached for attached in lost if attached not in unread]
            texts = [attached["text"].removeprefix(f"{_REPEAT_HEADING}\n\n") for attached in marked]
            text = "\n\n".join([_REPEAT_HEADING, *texts]) if texts else ""
            is_exact = self._binding.adapter.arrives_exactly(text, event)
            for attached in marked:
                attached["hook"] = os.getpid() if is_exact else _NEXT_HOOK
        if unread:
            self._call("page.hold", {"receipt": [], "lasting": True})
            self.claim(claimed)  # The call above has released these claims too.
        return text if is_exact else ""

    def _record_attached(self, attachments: list[Json]) -> None:
        if attachments:
            with self._editing() as mail:
                mail["attached"] += attachments

    def _replace_own_attachments(self, attachments: list[Json]) -> None:
        """Replace the entries of `attached` that this hook's process owns."""
        with self._editing() as mail:
            others = [attached for attached in mail["attached"] if attached["hook"] != os.getpid()]
            mail["attached"] = others + attachments

    def _forget_printed(self, entries: Sequence[Json], but: Sequence[Json] = ()) -> None:
        if gone := {*map(json.dumps, entries)} - {*map(json.dumps, but)}:
            with self._editing() as mail:
                mail["printed"] = [p for p in mail["printed"] if json.dumps(p) not in gone]

    def _read(self) -> dict[str, list[Json]]:
        try:
            with open(self._path, "rb") as file:
                return json.loads(file.read())
        except (FileNotFoundError, ValueError):  # it is not synced, so a power cut may empty it
            return {"printed": [], "attached": []}

    @contextmanager
    def _editing(self) -> Generator[dict[str, list[Json]]]:
        """Lock the file, yield its content, and write that back. Delete the file if it is empty."""
        with lock_bindings(self._binding.home):
            self._binding.unlink_no_mail_flag()
            mail = self._read()
            yield mail
            if any(mail.values()):
                write_atomically(self._path, json.dumps(mail), synced="no")
            else:
                with suppress(FileNotFoundError):
                    os.remove(self._path)


def _fingerprint(text: str) -> Json:
    """Return a few bytes by which a text of any length can be found again."""
    text = _without_spaces(text)
    return {"opening": text[:_OPENING_CHARACTERS], "length": len(text), "sum": _checksum(text)}


def _contains_text(compact: str, fingerprint: Json) -> bool:
    """Return whether an output without spaces has the whole of the text with this fingerprint."""
    start = -1
    while (start := compact.find(fingerprint["opening"], start + 1)) >= 0:
        if _checksum(compact[start : start + fingerprint["length"]]) == fingerprint["sum"]:
            return True
    return False


def _without_spaces(text: str) -> str:
    """Drop all white space, since a command may run in a terminal that wraps its lines."""
    return "".join(text.split())


def _checksum(text: str) -> int:
    return crc32(text.encode(errors="replace"))


def _attachment(text: str, event: Json, *, hook: int) -> Json:
    """Build an entry of `attached`. `hook` is the hook's process id, or 0 once it has finished."""
    return {"text": text, "event": _event_id(event), "hook": hook}


def _is_from_earlier_hook(attached: Json, event: Json) -> bool:
    """Return whether another event's hook attached this. Duplicate hooks share an event."""
    return not attached["hook"] and attached["event"] != _event_id(event)


def _event_id(event: Json) -> int:
    return _checksum(_without_spaces(json.dumps(event)))


def _running_scripts(printed: Sequence[Json]) -> set[int]:
    """Return the process groups that printed these entries and are still running."""
    groups = {entry["script"] for entry in printed}
    return {group for group in groups if group and not _has_died(-group)}


def _has_died(pid: int) -> bool:
    """Return whether a process is gone. As in `kill`, a negative id means a process group."""
    try:
        os.kill(pid, 0)
    except OSError:
        return True
    return False
