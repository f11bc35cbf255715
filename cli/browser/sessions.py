"""The tree of sessions: who works, who waits on whom, and each one's conversation."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from attrs import evolve, frozen

from ...actors.base.text import counted, one_line
from ...actors.handle import Handle
from ...actors.sessions.views import SessionInfo
from ...storage.addresses import ACROSS, OPERATOR
from ...storage.naming import DEFAULT
from ...storage.records import Message
from .lines import Line, Span, age, joined, spread
from .place import Page, Place

# Shapes differ too, for those who do not see the colours. The most urgent comes first.
MARKS: dict[str, Span] = {
    "needs input": ("warning", "▲"),
    "working": ("good", "●"),
    "waiting": ("waiting", "◐"),
    "retrying": ("warning", "↻"),
    "idle": ("faint", "○"),
    "exited": ("bad", "✗"),
    "ended": ("faint", "·"),
}
_DEEPEST_BRANCH = 10


def activity_of(session: SessionInfo) -> str:
    if session.state == "ended":
        return "exited" if session.reason == "exited" else "ended"
    if session.state == "needs-input":
        return "needs input"
    if session.state == "awaiting" and (session.provider_error or session.wake_failures):
        return "retrying"
    if session.waiting_on:
        return "waiting"
    return "working" if session.state == "working" else "idle"


class _Conversation(Place):
    def if_empty(self) -> str:
        return "No direct messages."

    async def fetch(self, moot: Handle, before: Message | None, limit: int, thread: str) -> Page:
        older_than = before.id if before else ""
        page = await moot.conversation(self.key, limit, older_than, thread_id=thread)
        return page.messages, page.more


@frozen
class OperatorPlace(_Conversation):
    unread: int
    key: str = OPERATOR

    def row(self, width: int) -> Line:
        return [
            *spread([("accent", "◆ "), ("plain", OPERATOR)], [], width - 3),
            _badge(self.unread),
        ]

    def heading(self) -> Line:
        return joined([("strong", OPERATOR), ("faint", "you")])


@frozen
class SessionPlace(_Conversation):
    key: str
    session: SessionInfo
    branch: str

    def row(self, width: int) -> Line:
        session, activity = self.session, activity_of(self.session)
        style, mark = MARKS[activity]
        name = ("faint" if session.state == "ended" else "plain", one_line(session.name))
        status = self._word
        if activity == "waiting":
            first, *others = dict.fromkeys(session.waiting_on)
            status = f"→ {one_line(first)}" + (f" +{len(others)}" if others else "")
        left = [("faint", self.branch[-_DEEPEST_BRANCH:]), (style, f"{mark} "), name]
        return [*spread(left, [(style, status)], width - 3), _badge(session.unread)]

    def heading(self) -> Line:
        session, activity = self.session, activity_of(self.session)
        awaited = ", ".join(dict.fromkeys(session.waiting_on))
        state = "" if activity == "waiting" else f"{self._word} {age(session.changed_at)}".strip()
        facts = [
            ("strong", session.name),
            (MARKS[activity][0], state),
            ("waiting", awaited and f"waits on {awaited}"),
            ("faint", session.provider_error or session.cause),
            ("faint", "" if session.title == session.name else session.title),
        ]
        return joined([(style, one_line(text)) for style, text in facts])

    @property
    def _word(self) -> str:
        return self.session.reason or activity_of(self.session)


def _badge(unread: int | None) -> Span:
    return ("accent", f"{unread or '':>3}" if (unread or 0) < 100 else "99+")


@frozen
class ProjectPlace(Place):
    """The heading above a project's sessions."""

    key: str
    name: str
    sessions: Sequence[SessionInfo]

    def row(self, width: int) -> Line:
        return spread(
            [("strong", one_line(self.name))], census(self.sessions, in_words=False), width
        )

    def heading(self) -> Line:
        count = counted(len(self.sessions), "session")
        return joined([("strong", one_line(self.name)), ("faint", count)])

    def if_empty(self) -> str:
        return "This project's sessions are below it."


def session_tree(sessions: Sequence[SessionInfo]) -> list[Place]:
    """Under a heading for each project, once there is any but the default one."""
    by_project: defaultdict[str, list[SessionInfo]] = defaultdict(list)
    for session in sessions:
        by_project[session.project].append(session)
    if not any(by_project):
        return _tree(sessions)
    places: list[Place] = []
    for project, members in sorted(by_project.items()):
        name = project or DEFAULT
        places.append(ProjectPlace(f"project {name}", name, members))
        places += _tree([evolve(s, name=s.name.removeprefix(name + ACROSS)) for s in members])
    return places


def _tree(sessions: Sequence[SessionInfo]) -> list[Place]:
    children: defaultdict[str, list[SessionInfo]] = defaultdict(list)
    listed = {session.id for session in sessions}
    for session in sessions:
        children[session.parent_id if session.parent_id in listed else ""].append(session)
    places: list[Place] = []
    # Ended sessions pile up, and must not push the living off the screen.
    roots = sorted(children[""], key=lambda root: root.state == "ended" and not children[root.id])
    stack = [("", "", root) for root in reversed(roots)]
    while stack:
        branch, indent, session = stack.pop()
        places.append(SessionPlace(session.id, session, branch))
        for from_last, child in enumerate(reversed(children[session.id])):
            twig, stem = ("├ ", "│ ") if from_last else ("└ ", "  ")
            stack.append((indent + twig, indent + stem, child))
    return places


def census(sessions: Sequence[SessionInfo], *, in_words: bool) -> Line:
    """How many sessions are busy or in trouble."""
    counts = Counter(map(activity_of, sessions))
    spans = [
        (
            style,
            f"{counts[activity]} {activity}" if in_words else f"{mark}{counts[activity]}",
        )
        for activity, (style, mark) in MARKS.items()
        if counts[activity] and style != "faint"
    ]
    return joined(spans, " · " if in_words else " ")
