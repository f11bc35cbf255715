"""The items of the Direct tab: the tree of sessions, each with its conversation."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from attrs import evolve, frozen

from ...actors.base.text import counted, one_line
from ...actors.handles.handle import Handle
from ...actors.sessions.views import SessionInfo
from ...storage.addresses import ACROSS, OPERATOR
from ...storage.project_names import DEFAULT
from ...storage.records import Message
from ..output.render import draw_tree
from .items import Batch, Item
from .lines import Line, Span, format_age, joined, justify

# The shapes differ too, for readers who cannot see the colours. The most urgent comes first.
MARKS: dict[str, Span] = {
    "needs input": ("warning", "▲"),
    "working": ("good", "●"),
    "waiting": ("waiting", "◐"),
    "retrying": ("warning", "↻"),
    "idle": ("faint", "○"),
    "exited": ("bad", "✗"),
    "ended": ("faint", "·"),
}
_MAX_PREFIX_COLUMNS = 10


def activity_of(session: SessionInfo) -> str:
    """Return the key of `MARKS` that describes what a session is doing."""
    if session.state == "ended":
        return "exited" if session.reason == "exited" else "ended"
    if session.state == "needs-input":
        return "needs input"
    if session.state == "awaiting" and (session.provider_error or session.wake_failures):
        return "retrying"
    if session.waiting_on:
        return "waiting"
    return "working" if session.state == "working" else "idle"


class _ConversationItem(Item):
    """An item whose pane shows the direct messages of the session that `key` names."""

    def empty_text(self) -> str:
        return "No direct messages."

    async def fetch(self, moot: Handle, before: Message | None, limit: int, thread: str) -> Batch:
        older_than = before.id if before else ""
        page = await moot.conversation(self.key, limit, older_than, thread_id=thread)
        return page.messages, page.more


@frozen
class OperatorItem(_ConversationItem):
    """The operator's own row in the Direct tab."""

    unread: int
    key: str = OPERATOR

    def row(self, width: int) -> Line:
        name = [("accent", "◆ "), ("plain", OPERATOR)]
        return [*justify(name, [], width - 3), _unread_badge(self.unread)]

    def heading(self) -> Line:
        return joined([("strong", OPERATOR), ("faint", "you")])


@frozen
class SessionItem(_ConversationItem):
    """The row of one session in the tree, with its state and unread count."""

    key: str
    session: SessionInfo
    tree_prefix: str

    def row(self, width: int) -> Line:
        session, activity = self.session, activity_of(self.session)
        style, mark = MARKS[activity]
        name = ("faint" if session.state == "ended" else "plain", one_line(session.name))
        status = self._status_label
        if activity == "waiting":
            first, *others = dict.fromkeys(session.waiting_on)
            status = f"→ {one_line(first)}" + (f" +{len(others)}" if others else "")
        left = [("faint", self.tree_prefix[-_MAX_PREFIX_COLUMNS:]), (style, f"{mark} "), name]
        return [*justify(left, [(style, status)], width - 3), _unread_badge(session.unread)]

    def heading(self) -> Line:
        session, activity = self.session, activity_of(self.session)
        awaited = ", ".join(dict.fromkeys(session.waiting_on))
        state = f"{self._status_label} {format_age(session.changed_at)}".strip()
        facts = [
            ("strong", session.name),
            (MARKS[activity][0], "" if activity == "waiting" else state),
            ("waiting", awaited and f"waits on {awaited}"),
            ("faint", session.provider_error or session.cause),
            ("faint", "" if session.title == session.name else session.title),
        ]
        return joined([(style, one_line(text)) for style, text in facts])

    @property
    def _status_label(self) -> str:
        return self.session.reason or activity_of(self.session)


def _unread_badge(unread: int | None) -> Span:
    return ("accent", f"{unread or '':>3}" if (unread or 0) < 100 else "99+")


@frozen
class ProjectItem(Item):
    """The heading above a project's sessions."""

    key: str
    name: str
    sessions: Sequence[SessionInfo]

    def row(self, width: int) -> Line:
        counts = format_activity_counts(self.sessions, in_words=False)
        return justify([("strong", one_line(self.name))], counts, width)

    def heading(self) -> Line:
        count = counted(len(self.sessions), "session")
        return joined([("strong", one_line(self.name)), ("faint", count)])

    def empty_text(self) -> str:
        return "This project's sessions are below it."


def session_tree(sessions: Sequence[SessionInfo]) -> list[Item]:
    """Return the sessions as a tree, under project headings if any is outside the default one."""
    by_project: defaultdict[str, list[SessionInfo]] = defaultdict(list)
    for session in sessions:
        by_project[session.project].append(session)
    if not any(by_project):
        return _flatten_tree(sessions)
    items: list[Item] = []
    for project, members in sorted(by_project.items()):
        name = project or DEFAULT
        items.append(ProjectItem(f"project {name}", name, members))
        unprefixed = [evolve(s, name=s.name.removeprefix(name + ACROSS)) for s in members]
        items += _flatten_tree(unprefixed)
    return items


def _flatten_tree(sessions: Sequence[SessionInfo]) -> list[Item]:
    """List the sessions depth first, each with the line art that ties it to its parent."""
    by_id, parents = {s.id: s for s in sessions}, {s.parent_id for s in sessions}

    def is_ended_and_alone(session: SessionInfo) -> bool:
        has_relatives = session.parent_id in by_id or session.id in parents
        return session.state == "ended" and not has_relatives

    # Ended sessions pile up, and must not push live ones off the screen.
    tree = {s.id: s.parent_id for s in sorted(sessions, key=is_ended_and_alone)}
    return [SessionItem(id, by_id[id], prefix) for id, prefix in draw_tree(tree, compact=True)]


def format_activity_counts(sessions: Sequence[SessionInfo], *, in_words: bool) -> Line:
    """Format how many sessions have each activity, leaving out the idle and the ended."""
    counts = Counter(map(activity_of, sessions))
    spans = [
        (style, f"{counts[activity]} {activity}" if in_words else f"{mark}{counts[activity]}")
        for activity, (style, mark) in MARKS.items()
        if counts[activity] and style != "faint"
    ]
    return joined(spans, " · " if in_words else " ")
