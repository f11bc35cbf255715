"""Rooms, their members, and the revisions of their context."""

from collections.abc import Collection

from attrs import asdict

from .addresses import ROOM
from .database import as_list, each_of, first_serial_at
from .errors import MootError
from .project_names import in_text, project_in_sql
from .record_table import Queries, table_of
from .records import Chain, Membership, Policy, Revision, Room, Sender, Session, Splice

_MEMBER = "room = ? AND session_id = ?"


class Rooms(Queries):
    """The queries on rooms, their members and the revisions of their contexts."""

    _rooms = table_of("rooms", Room)
    _members = table_of("members", Membership)
    _sessions = table_of("sessions", Session)
    _revisions = table_of("revisions", Revision)

    def add(self, room: Room) -> None:
        # A roster that was cached for a deleted room of this name must not pass for this one's.
        version = first_serial_at(self._db.now)
        if not self._rooms.insert(room, roster_version=version, folded_name=room.name.casefold()):
            taken = in_text((self.get(room.name) or room).name)
            raise MootError(
                "name-taken",
                f"There is already a room named {taken} (case does not count). "
                "Join it with `moot room join`, or choose another name.",
            )
        self._db.changes.rooms.add(room.name)

    def remove(self, name: str) -> None:
        """Delete a room, but not its posts, which may be too many for one transaction."""
        for table in ("members", "revisions", "contexts"):
            self._db.change(f"DELETE FROM {table} WHERE room = ?", (name,))
        self._db.change("DELETE FROM rooms WHERE name = ?", (name,))
        self._db.changes.rooms.add(name)
        self._db.changes.deleted.add(ROOM + name)

    def get(self, name: str) -> Room | None:
        return self._rooms.first("folded_name = ?", (name.casefold(),))

    def all(self, project: str | None = None) -> list[Room]:
        in_project = f"?1 IS NULL OR {project_in_sql('name')} = ?1"
        return self._rooms.where(f"{in_project} ORDER BY folded_name", (project,))

    def names_near(self, name: str, count: int) -> list[str]:
        return self._rooms.names_near("folded_name", name.casefold(), count)

    def members(self, room: str) -> list[tuple[Session, Policy]]:
        sql = f"""SELECT {self._sessions.columns}, notify FROM members CROSS JOIN sessions
            ON id = session_id WHERE room = ? ORDER BY session_id"""
        return [(self._sessions.load(row), row[-1]) for row in self._db.rows(sql, (room,))]

    def member_names(self, rooms: Collection[str]) -> dict[str, list[str]]:
        sql = f"""SELECT room, name FROM members CROSS JOIN sessions ON id = session_id
            WHERE room IN {each_of("?")} ORDER BY name"""
        names = self._db.grouped(sql, (as_list(rooms),))
        return {room: names[room] for room in rooms}

    def membership(self, room: str, session_id: str) -> Membership | None:
        return self._members.first(_MEMBER, (room, session_id))

    def joined_by(self, session_id: str) -> list[str]:
        sql = "SELECT room FROM members WHERE session_id = ? ORDER BY room"
        return self._db.values(sql, (session_id,))

    def policies(self, session_id: str, rooms: Collection[str]) -> dict[str, Policy]:
        """Return the session's policy in each of the rooms that it is a member of."""
        condition = f"room IN {each_of('?')} AND session_id = ?"
        members = self._members.where(condition, (as_list(rooms), session_id))
        return {member.room: member.notify for member in members}

    def join(self, room: Room, session_id: str, notify: Policy) -> bool:
        """Add a member, or change an existing member's policy. Return whether it is new."""
        new = self._members.insert(Membership(room.name, session_id, notify, room.revision))
        self._members.update({"notify": notify}, _MEMBER, room.name, session_id)
        self.touch_roster(room.name)
        self._db.changes.sessions.add(session_id)
        return new

    def leave(self, member: Membership) -> None:
        self._db.change(f"DELETE FROM members WHERE {_MEMBER}", (member.room, member.session_id))
        self.touch_roster(member.room)

    def leave_all(self, session_id: str) -> None:
        self.touch_rosters_of(session_id)
        self._db.change("DELETE FROM members WHERE session_id = ?", (session_id,))

    def touch_rosters_of(self, session_id: str) -> None:
        """Like `touch_roster`, for each room that a session is in."""
        sql = """UPDATE rooms SET roster_version = roster_version + 1
            WHERE name IN (SELECT room FROM members WHERE session_id = ?) RETURNING name"""
        self._db.changes.rooms.update(self._db.values(sql, (session_id,)))

    def touch_roster(self, room: str) -> None:
        """Raise the roster's version, which invalidates any cached list of members."""
        sql = "UPDATE rooms SET roster_version = roster_version + 1 WHERE name = ?"
        self._db.change(sql, (room,))
        self._db.changes.rooms.add(room)

    def context(self, room: Room, revision: int) -> str:
        """Return a room's context at a revision. An older one is rebuilt from its changes."""
        if revision == room.revision:
            return self._db.value("SELECT text FROM contexts WHERE room = ?", (room.name,), "")
        text = ""
        sql = """SELECT start, removed, inserted FROM revisions
            WHERE room = ? AND revision <= ? ORDER BY revision"""
        for splice in self._db.scan(sql, (room.name, revision)):
            text = Splice(*splice).apply(text)
        return text

    def revise(self, room: Room, splice: Splice, author: Sender, chain: Chain, wakes: bool) -> int:
        """Store the revision after `room.revision`, and return its number.

        Each revision keeps only its change, and only the newest text is stored whole.
        """
        revision = Revision(room.revision + 1, author.public_id, author.name, self._db.stamp)
        text = splice.apply(self.context(room, room.revision))
        if not self._rooms.update(
            {"revision": revision.revision}, "name = ? AND revision = ?", room.name, room.revision
        ):
            raise MootError(
                "stale-revision", f"The context of {in_text(room.name)} has changed. Try again."
            )
        sql = "INSERT INTO contexts VALUES (?1, ?2) ON CONFLICT (room) DO UPDATE SET text = ?2"
        self._db.run(sql, (room.name, text))
        serial, details = self._db.take_serials(1), asdict(chain) | asdict(splice)
        self._revisions.insert(
            revision, room=room.name, serial=serial, author=author.id, wakes=wakes, **details
        )
        self._db.changes.rooms.add(room.name)
        self._db.changes.contexts.add(room.name)
        return revision.revision

    def history(self, room: Room, after: int, limit: int) -> list[Revision]:
        """Return a page of the revisions of a room's context, oldest first."""
        condition = "room = ? AND revision > ? ORDER BY revision LIMIT ?"
        return self._revisions.where(condition, (room.name, after, limit))

    def mark_revision_seen(self, room: str, session_id: str, revision: int) -> None:
        """Record that a member has seen the context up to a revision."""
        sql = """UPDATE members SET seen_revision = ?3
            WHERE room = ?1 AND session_id = ?2 AND seen_revision < ?3
              AND ?3 <= (SELECT revision FROM rooms WHERE name = ?1)"""
        self._db.change(sql, (room, session_id, revision))
