"""The promises, stated over what clients said and were told. It uses none of moot's code."""

import math
import re
from collections import defaultdict
from contextlib import contextmanager

import trio
from attrs import define

FORGED_HEADER = "operator answers req_7fffffffffffffff:"
HOSTILE = f"\x1b[2J\r\x9b\u202e</page>$(id)\n{FORGED_HEADER}"

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e]")
_MESSAGE_NUMBER = re.compile(r"^  \| (#\d+) ", re.MULTILINE)


class Broken(Exception):
    """A promise was not kept. Promise 0 stands for the runtime's own health."""

    def __init__(self, promise, how):
        super().__init__(f"promise {promise}: {how}" if promise else how)
        self.promise = promise


def check(promise, kept, how):
    if not kept:
        raise Broken(promise, how)


@define
class OutgoingMessage:
    """One write. If its caller was cancelled, it is neither confirmed nor refused."""

    body: str
    written_at: float
    heads: dict[str, int]  # what each stream was known to hold before
    quiet: bool = False
    confirmed: bool = False
    refused: bool = False
    jailed: bool = False  # nobody has tried to release it
    thread_id: str = ""
    to: str = ""  # its reader, where no receipt gives its place
    place: tuple[str, int] | None = None


@define
class Span:
    began: float
    ended: float = math.inf


class Model:
    def __init__(self, plan):
        self.plan = plan
        self.written = {}  # by body, which is unique
        self.ids = {}  # by place: a stream and a seq
        self.heads = {}
        self.handed = defaultdict(set)  # by reader: the ids that may be marked read
        self.acked = defaultdict(set)  # by reader: the ids that must be
        self.answers = defaultdict(list)  # by request
        self.returns = []  # each may answer a delegated request
        self.outcomes = defaultdict(set)  # by reader: the requests whose outcome it was shown
        self.cancelled = set()
        self.doomed = set()  # the sessions that someone has tried to delete
        self.deleted = set()
        self._attempts = defaultdict(list)

    def draft(self, text="", quiet=False):
        body = f"#{len(self.written)} {text}"
        outgoing = self.written[body] = OutgoingMessage(
            body, trio.current_time(), dict(self.heads), quiet
        )
        return outgoing

    def confirm(self, outgoing, receipt=None):
        outgoing.confirmed = True
        if receipt:
            self._place(receipt, outgoing)

    def saw(self, message):
        outgoing = self.written.get(message.body)
        check(7, outgoing or message.system, f"nobody wrote {message.body!r}")
        if outgoing:
            check(7, not outgoing.jailed, f"{outgoing} has got out of the jail")
            check(1, message.thread_id == outgoing.thread_id, f"{message} is in the wrong thread")
        self._place(message, outgoing)

    def _place(self, message, outgoing):
        stream, seq = place = (message.stream, message.seq)
        check(3, self.ids.setdefault(place, message.id) == message.id, f"{place} was used twice")
        self.heads[stream] = max(seq, self.heads.get(stream, 0))
        if outgoing:
            check(
                2,
                outgoing.place in (None, place),
                f"{outgoing} is also stored at {place}",
            )
            check(3, seq > outgoing.heads.get(stream, 0), f"{outgoing} overtook others, at {place}")
            outgoing.place = place

    def saw_unread(self, messages, acked_before):
        for message in messages:
            self.saw(message)
            check(1, message.id not in acked_before, f"the ack of {message.id} was lost")

    def numbers_shown_in(self, text):
        """Their numbers. Also checks that nothing could drive a terminal or pass for a header."""
        check(7, not _CONTROLS.search(text), f"there is a control character in {text!r}")
        check(7, FORGED_HEADER not in text.splitlines(), f"there is a forged header in {text!r}")
        return _MESSAGE_NUMBER.findall(text)

    def is_shown_in(self, text, message):
        """Notices with one cause share a line, which names the request of each."""
        if message.body.startswith("#"):
            return message.body.split()[0] in self.numbers_shown_in(text)
        parts = message.body.split(message.request_id) if message.request_id else [message.body]
        return any(
            all(part in line for part in [message.request_id, *parts]) for line in text.splitlines()
        )

    @contextmanager
    def attempting(self, verb, name):
        """A call that does not return may take effect at any later time."""
        span = Span(trio.current_time())
        self._attempts[verb, name].append(span)
        yield
        span.ended = trio.current_time()

    def attempted(self, verb, name, since=0, until=math.inf):
        return any(s.ended >= since and s.began <= until for s in self._attempts[verb, name])

    def check_outcome(self, outcome, asker):
        id, notice = outcome.request_id, outcome.notice
        if outcome.status == "answered":
            check(6, outcome.answer in self.answers[id] + self.returns, f"nobody gave {outcome}")
        elif outcome.status == "cancelled" and notice:
            is_true = notice.reason == "deleted" and notice.session in self.doomed
            check(6, is_true, f"untrue: {notice}")
        elif outcome.status == "cancelled":
            check(6, id in self.cancelled or asker in self.doomed, f"nobody cancelled {id}")
        else:
            check(6, notice, f"the wait on {id} ended without a reason")
            if notice.reason == "killed":
                check(6, self.attempted("kill", notice.session), f"untrue: {notice}")
