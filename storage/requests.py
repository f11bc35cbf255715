"""Requests, and the obstacles that stand in the way of their answers."""

from .database import Database
from .errors import MootError
from .records import Obstacle, Request, RequestStatus
from .table import Table


class Requests:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._requests = Table(database, "requests", Request)
        self._obstacles = Table(database, "obstacles", Obstacle)

    def new_id(self) -> str:
        """Later requests have greater ids."""
        return f"req_{self._db.take_serials(1):016x}"

    def add(self, request: Request) -> None:
        self._requests.insert(request)
        self._db.news.sessions.add(request.asker_id)

    def get(self, id: str) -> Request | None:
        return self._requests.first("id = ?", (id,))

    def pending(self) -> list[Request]:
        return sorted(
            self._requests.where("status = 'pending' ORDER BY asker_id"), key=lambda r: r.id
        )

    def pending_from(self, asker_id: str) -> list[Request]:
        return self._requests.where("asker_id = ? AND status = 'pending' ORDER BY id", (asker_id,))

    def pending_for(self, target_id: str) -> list[Request]:
        return self._requests.where(
            "target_id = ? AND status = 'pending' ORDER BY id", (target_id,)
        )

    def close(self, request: Request, status: RequestStatus, answer_id: str = "") -> None:
        changes = {"status": status, "answer_id": answer_id}
        if not self._requests.update(changes, "id = ? AND status = 'pending'", request.id):
            raise MootError("request-closed", f"Request {request.id} is already {request.status}.")
        self._db.change(
            "DELETE FROM obstacles WHERE request_id = ?1 OR (cause = ?1 AND cause != '')",
            (request.id,),
        )
        self._db.news.sessions.update((request.asker_id, request.target_id))

    def count_reminder(self, request: Request) -> None:
        self._requests.update({"reminders": request.reminders + 1}, "id = ?", request.id)

    def obstacles(self, request: Request) -> list[Obstacle]:
        return self._obstacles.where("request_id = ? ORDER BY message_id DESC", (request.id,))

    def add_obstacle(self, obstacle: Obstacle) -> None:
        self._obstacles.insert(obstacle)

    def clear_obstacle(self, request: Request, reason: str) -> None:
        self._db.change(
            "DELETE FROM obstacles WHERE request_id = ? AND reason = ?", (request.id, reason)
        )
