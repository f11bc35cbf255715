"""Whom a room's activity wakes."""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice

from attrs import evolve, frozen

from ...storage.database import UNSPACED
from ...storage.project_names import local, shown
from ...storage.records import Policy, Session
from ..base.limits import LIST_ITEMS, NAME_CHARACTERS

_UNREACHED_LISTED = 50
_SHORTEST_ID_PREFIX = 6
_LETTER = rf"[^\W{UNSPACED}]"
_FIRST_TOKEN = re.compile(rf"{_LETTER}+|\S")
_MENTION = re.compile(rf"(?<!{_LETTER})@(?=({_FIRST_TOKEN.pattern}))")
_WORD = re.compile(rf"\w(?:\w|[-.](?=\w)){{0,{NAME_CHARACTERS}}}")
_WORD_GOES_ON = re.compile(rf"[-.]?{_LETTER}")


class MentionIndex:
    """An index that finds the members whom a post mentions."""

    def __init__(self, sessions: Iterable[Session]) -> None:
        self._ids_by_label: defaultdict[str, set[str]] = defaultdict(set)
        # By a label's first token, which a whole fleet of numbered workers may share.
        self._label_lengths: defaultdict[str, set[int]] = defaultdict(set)
        self._ids: list[tuple[str, str]] = []
        for session in sessions:
            self._ids.append((session.id.casefold(), session.id))
            for label in (session.name.casefold(), session.title.strip().casefold()):
                if token := _FIRST_TOKEN.match(label):
                    self._ids_by_label[label].add(session.id)
                    self._label_lengths[token[0]].add(len(label))
        self._ids.sort()

    def find(self, body: str) -> dict[str, set[str]]:
        """Map each mention in a body, in lower case, to the ids of the sessions that it names."""
        found: dict[str, set[str]] = {}
        text = body.casefold() if "@" in body else ""
        for mention in islice(_MENTION.finditer(text), LIST_ITEMS):
            start = mention.end()
            word = match[0] if (match := _WORD.match(text, start)) else ""
            lengths = self._label_lengths.get(mention[1], ())
            matches = [
                (label, id)
                for label in {text[start : start + length] for length in lengths}
                if not _WORD_GOES_ON.match(text, start + len(label))
                for id in self._ids_by_label.get(label, ())
            ] + [(word, id) for id in self._with_id_prefix(word)]
            longest = max((label for label, _ in matches), key=len, default=word)
            if longest:
                found[longest] = {id for label, id in matches if label == longest}
        return found

    def _with_id_prefix(self, word: str) -> list[str]:
        if len(word) < _SHORTEST_ID_PREFIX:
            return []
        first, end = (bisect_left(self._ids, (bound,)) for bound in (word, word + "\U0010ffff"))
        return [id for _, id in self._ids[first:end]]


@frozen
class Audience:
    """The names that a post wakes, the ids that it mentions, and the mentions that wake nobody."""

    woken: tuple[str, ...]
    mentioned_ids: frozenset[str]
    unreached: tuple[str, ...]


class Roster:
    """A room's members, arranged so that a post costs little however many they are."""

    def __init__(self, members: Sequence[tuple[Session, Policy]], project: str = "") -> None:
        self.wakeable = {s.id: s for s, policy in members if policy != "mute" and not s.ended}
        self._always = {s.id: s.name for s, policy in members if policy == "all" and not s.ended}
        self._mentions = MentionIndex(_seen_from(project, session) for session, _ in members)

    def audience(self, body: str, author_id: str) -> Audience:
        """Return whom a post wakes, whom it mentions, and which mentions wake nobody."""
        mentions = self._mentions.find(body)
        mentioned = frozenset(id for ids in mentions.values() for id in ids)
        woken = self._always | {
            id: self.wakeable[id].name for id in sorted(mentioned) if id in self.wakeable
        }
        woken.pop(author_id, None)
        unreached = [f"@{label}" for label, ids in mentions.items() if not woken.keys() & ids]
        return Audience(tuple(woken.values()), mentioned, tuple(unreached[:_UNREACHED_LISTED]))


def _seen_from(project: str, session: Session) -> Session:
    """Return a session with its name and title as they are written in a room of `project`."""
    name = shown(session.name, project)
    title = name if session.title == local(session.name) else session.title
    return evolve(session, name=name, title=title)
