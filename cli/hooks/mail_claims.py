"""The one rule for when mail that moot has written out counts as read: once its reader has it.

- A person or a script has what a command has written out.
- A model has what a command or an MCP tool printed only if the agent's hook finds it, whole, in a
  tool's result. Until then the daemon holds it off the Page, unread. A subagent's result does
  not count, since the mail is its parent's.
- A model has what a hook hands over with a prompt once it has replied, which the next hook shows.
  Until then the daemon holds that too, since an interrupt or another hook may drop the prompt.
- A model has what any other hook hands over. If that hook is killed, the next one repeats it.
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
from .bindings import Binding, Lock

CallDaemon = Callable[[str, Json], object]

# Tools run side by side, so another tool's hook may come just before the one that will confirm.
_HOOK_IS_DUE_SECONDS = 2
_KEPT_FOR_RUNNING_SCRIPTS = 1000
_AGAIN = "This mail is marked read, but may not have been seen. moot msg list has all of it:"
_OWED = -1  # in place of a hook's process, for a text that the next hook is to hand over
_OPENING_CHARACTERS = 48


def mark_read(call: CallDaemon, marks: Sequence[Json]) -> None:
    """Each mark is the parameters of a `page.ack`, or with a `topic`, of a `msg.ack`."""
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
    """The mail on its way to one session's model, in a file that commands and hooks share.

    `printed` is what commands have written out. `attached` is what hooks have.
    """

    def __init__(self, binding: Binding, call: CallDaemon) -> None:
        self._adapter = binding.adapter
        self._binding = binding
        self._path = binding.home.file("agents", binding.session_id.replace("/", "%2F") + ".mail")
        self._call = call

    @property
    def has_an_agent(self) -> bool:
        """An agent that was killed leaves its binding behind."""
        return not _has_died(self._binding.pid)

    @property
    def is_settled(self) -> bool:
        return not any(self._read().values())

    def await_confirmation(
        self, shown: Sequence[tuple[str, Json]], receipt: Sequence[Json], *, script: int, query: str
    ) -> None:
        """For a command. `script` is its process group or 0, and `query` names what it read."""
        origin = {"script": script, "query": query, "at": time.time()}
        printed = [_fingerprint(text) | origin | {"mark": mark} for text, mark in shown]
        with suppress(OSError):  # a sandbox may forbid the file, and the mail is then shown again
            with self._editing() as mail:
                mail["printed"] += printed
            self._call("page.hold", {"receipt": receipt})

    def last_seq_printed(self, script: int, query: str) -> int:
        """A script that reads in a loop goes on from here, though its mail is not marked yet."""
        printed = self._read()["printed"] if script else []
        own = (p for p in printed if (p["script"], p["query"]) == (script, query))
        return max((seq for entry in own for seq in entry["mark"]["seqs"]), default=0)

    def tool_finished(self, event: Json) -> None:
        """Marks what is in the tool's result, and frees for the Page what no result will have."""
        if not (printed := self._read()["printed"]):
            return
        output = self._adapter.tool_output(event)
        compact = _without_spaces(output)
        arrived = [entry for entry in printed if _contains(compact, entry)]
        if self._may_be_a_subagents(event):
            self._keep([entry["marked"] for entry in arrived if "marked" in entry], event, _OWED)
        elif marks := [entry["mark"] for entry in arrived if "marked" not in entry]:
            if self._adapter.drops_unanswered_input:
                self._keep([quoted(output)], event, 0)
            with suppress(MootError):  # the mail is shown again, and the hook has more to do
                mark_read(self._call, marks)
        missing = [entry for entry in printed if entry not in arrived]
        running = _running_scripts(missing)
        recently = time.time() - _HOOK_IS_DUE_SECONDS
        if running or any(entry["at"] > recently for entry in missing):
            self._forget(arrived)
        else:
            self._call("page.hold", {"receipt": []})
            self._forget(printed)

    def turn_ended(self) -> None:
        """Whatever commands have printed and no result has shown is unread mail like any other."""
        if printed := self._read()["printed"]:
            self._call("page.hold", {"receipt": []})
            running = _running_scripts(printed)
            kept = [entry for entry in printed if entry["script"] in running]
            self._forget(printed, but=kept[-_KEPT_FOR_RUNNING_SCRIPTS:])

    def keep_in_case_of_a_subagent(self) -> None:
        """Saves the Page before `msg ack` marks it, for the parent if a subagent ran that."""
        page = cast(Json, self._call("page.read", {"peek": True}))
        if page["notices"] or page["requests"] or page["messages"]:
            origin: Json = {"script": 0, "query": "", "at": time.time(), "mark": {"seqs": []}}
            with suppress(OSError), self._editing() as mail:
                mail["printed"].append(_fingerprint("") | origin | {"marked": page["text"]})

    def attach(self, text: str, receipt: Sequence[Json], event: Json, *, droppable: bool) -> None:
        """For a hook that has written `text` out. It has to be the hook's last act.

        `droppable` says that the text may yet be kept from the model, by an interrupt or by another
        hook. Then its mail stays unread until the model has replied.
        """
        own = os.getpid()
        if not droppable:
            self._replace_own([_attachment(text, event, hook=own)])
            if receipt:
                mark_read(self._call, [{"receipt": receipt}])
            self._replace_own([])
            return
        if receipt:
            with self._editing() as mail:
                mail["attached"].append(_attachment(text, event, hook=own) | {"receipt": receipt})
            self.hold([receipt])
        with self._editing() as mail:
            for attached in mail["attached"]:
                if attached["hook"] == own:
                    attached |= {"hook": 0, "event": _identity_of(event)}

    def hold(self, receipts: Sequence[Sequence[Json]]) -> None:
        """Keeps the mail of these receipts off the Page until it is marked or the turn ends."""
        for receipt in receipts:
            self._call("page.hold", {"receipt": receipt, "lasting": True})

    def awaits_a_reply(self, event: Json) -> bool:
        """Whether an earlier hook has attached mail that the model has not replied to."""
        return any(_is_earlier(attached, event) for attached in self._read()["attached"])

    def is_answered(self, event: Json) -> bool:
        """Whether a hook that is set twice has attached mail to this very event."""
        attached = self._read()["attached"]
        return any("receipt" in a and a["event"] == _identity_of(event) for a in attached)

    def has_woken_in_vain(self, text: str) -> bool:
        """Whether the pager, which has no event, has handed this text over and got no reply."""
        wake = _attachment(text, {}, hook=0)
        return any(wake.items() <= attached.items() for attached in self._read()["attached"])

    def receipts_in_prompt(self, event: Json) -> list[list[Json]]:
        """Returns the receipt of each Page that an earlier hook has put into this prompt."""
        return [
            attached["receipt"]
            for attached in self._read()["attached"]
            if "receipt" in attached
            and _is_earlier(attached, event)
            and attached["text"] in str(event.get("prompt"))
        ]

    def model_replied(self, event: Json) -> None:
        """Marks what earlier hooks attached, since it has now been seen."""
        if seen := [a for a in self._read()["attached"] if _is_earlier(a, event)]:
            mark_read(self._call, [{"receipt": a["receipt"]} for a in seen if "receipt" in a])
            with self._editing() as mail:
                mail["attached"] = [a for a in mail["attached"] if a not in seen]

    def take_lost(self, event: Json, *, interrupted: bool) -> str:
        """Frees for the Page the unread mail that got no reply, and returns what is marked already.

        That is the text of a killed hook, of a subagent's mark and, if `interrupted`, of a result
        that had no reply. A text that this event would alter waits for a later one.
        """
        if not self._read()["attached"]:
            return ""
        # An agent may go on with a turn, or wake, by submitting a hook's text as a prompt.
        prompt = str(event.get("prompt"))

        def is_lost(attached: Json) -> bool:
            if attached["hook"]:
                return attached["hook"] == _OWED or _has_died(attached["hook"])
            may_be_dropped = interrupted or ("prompt" in event and "receipt" in attached)
            return (
                may_be_dropped and _is_earlier(attached, event) and attached["text"] not in prompt
            )

        with self._editing() as mail:
            lost = list(filter(is_lost, mail["attached"]))
            unread = [attached for attached in lost if "receipt" in attached]
            mail["attached"] = [attached for attached in mail["attached"] if attached not in unread]
            held = [attached["receipt"] for attached in mail["attached"] if "receipt" in attached]
            marked = [attached for attached in lost if attached not in unread]
            texts = [attached["text"].removeprefix(f"{_AGAIN}\n\n") for attached in marked]
            text = "\n\n".join([_AGAIN, *texts]) if texts else ""
            is_exact = self._adapter.arrives_exactly(text, event)
            for attached in marked:
                attached["hook"] = os.getpid() if is_exact else _OWED
        if unread:
            self._call("page.hold", {"receipt": [], "lasting": True})
            self.hold(held)  # that has ended their holds too
        return text if is_exact else ""

    def _may_be_a_subagents(self, event: Json) -> bool:
        """Return whether a subagent fired the hook, or may have, in an agent that does not say."""
        return bool(event.get("agent_id") or self._binding.notes.get("delegations"))

    def _keep(self, texts: Sequence[str], event: Json, hook: int) -> None:
        if texts:
            with self._editing() as mail:
                mail["attached"] += [_attachment(text, event, hook=hook) for text in texts]

    def _replace_own(self, attachments: list[Json]) -> None:
        with self._editing() as mail:
            others = [attached for attached in mail["attached"] if attached["hook"] != os.getpid()]
            mail["attached"] = others + attachments

    def _forget(self, entries: Sequence[Json], but: Sequence[Json] = ()) -> None:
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
        with Lock(self._binding.home):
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


def _contains(compact: str, fingerprint: Json) -> bool:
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
    """`hook` is the process that is handing it over, or 0 once that has finished."""
    return {"text": text, "event": _identity_of(event), "hook": hook}


def _is_earlier(attached: Json, event: Json) -> bool:
    """Hooks that are set twice both get the same event, and one must not judge the other's text."""
    return not attached["hook"] and attached["event"] != _identity_of(event)


def _identity_of(event: Json) -> int:
    return _fingerprint(json.dumps(event))["sum"]


def _running_scripts(printed: Sequence[Json]) -> set[int]:
    groups = {entry["script"] for entry in printed}
    return {group for group in groups if group and not _has_died(-group)}


def _has_died(pid: int) -> bool:
    """As in `kill`, a negative number stands for a process group."""
    try:
        os.kill(pid, 0)
    except OSError:
        return True
    return False
