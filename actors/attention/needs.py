"""What needs you: the one list behind `moot status`, alerts, the doctor and the browser.

It is derived from stored state each time, so an entry goes when its cause does.
"""

from collections.abc import Collection
from datetime import datetime
from hashlib import blake2s

from attrs import frozen

from ...storage.addresses import OPERATOR
from ...storage.errors import MootError
from ...storage.project_names import MarkedText, Name
from ...storage.store import Store
from .causes import Cause, FinderContext
from .need_finders import FINDERS


@frozen
class Need:
    """One thing that needs a person. `age` is in seconds, and `text` starts what an agent wrote.

    The keys from `request_id` on say what it is about. `to_resume` is the session whose next run
    can end a stuck wait. Only an alert has a `link`, which opens the entry in the web app.
    """

    id: str
    kind: str
    session: Name
    cause: MarkedText
    since: str
    age: int
    command: str
    text: str = ""
    request_id: str = ""
    queue: Name = ""
    jailed_id: str = ""
    to_resume: Name = ""
    link: str = ""


@frozen
class NeedsYou:
    """All causes at one moment, by id, and the ids that the person has dismissed."""

    causes: dict[str, Cause]
    dismissed: set[str]
    wall_time: float

    @staticmethod
    def find(context: FinderContext) -> "NeedsYou":
        """Run every finder, and read which needs were dismissed."""
        causes = {
            _id_of(cause): cause
            for finder in FINDERS
            for cause in sorted(finder(context), key=lambda cause: (cause.kind, cause.since))
        }
        # Sessions and queues have finders of their own for some kinds. Readers group neighbours.
        kinds = list(dict.fromkeys(cause.kind for cause in causes.values()))
        causes = dict(sorted(causes.items(), key=lambda item: kinds.index(item[1].kind)))
        return NeedsYou(causes, context.store.needs.dismissed(), context.store.wall_time)

    def entries(self) -> list[Need]:
        return [self._need(id) for id in self.causes if id not in self.dismissed]

    def dismissed_entries(self) -> list[Need]:
        return [self._need(id) for id in self.causes if id in self.dismissed]

    def dismiss(self, store: Store, wanted: Collection[str]) -> list[str]:
        """Dismiss the entries whose id or kind is in `wanted`, and return their ids."""
        if unknown := set(wanted) - self.causes.keys() - {c.kind for c in self.causes.values()}:
            raise MootError(
                "unknown-entry",
                f"Nothing that needs you has the id or kind {min(unknown)[:80]!r}. Its cause may "
                "have gone. `moot status` lists what stands.",
            )
        chosen = {id: c for id, c in self.causes.items() if id in wanted or c.kind in wanted}
        store.needs.forget_dismissals(self.dismissed - self.causes.keys())
        store.needs.dismiss([id for id, cause in chosen.items() if not cause.on_dismiss])
        for cause in chosen.values():
            if cause.on_dismiss:
                cause.on_dismiss(store)
        store.changes.sessions.add(OPERATOR)
        return list(chosen)

    def _need(self, id: str) -> Need:
        """Return a cause in the form that clients get."""
        cause = self.causes[id]
        return Need(
            id=id,
            kind=cause.kind,
            session=cause.session,
            cause=cause.words,
            since=cause.since,
            age=max(0, int(self.wall_time - datetime.fromisoformat(cause.since).timestamp())),
            command=cause.command,
            text=cause.text,
            request_id=cause.request_id,
            queue=cause.queue,
            jailed_id=cause.jailed_id,
            to_resume=cause.to_resume,
        )


def _id_of(cause: Cause) -> str:
    """Return an id that is short enough to type, and the same in every process."""
    return blake2s(f"{cause.kind} {cause.key}".encode(), digest_size=5).hexdigest()
