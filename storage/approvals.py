"""Approvals: the tool call that a request asks permission for, and the verdict on it."""

from collections.abc import Collection
from typing import Literal

from attrs import frozen

from .addresses import OPERATOR
from .database import NO_LIMIT, as_list, each_of
from .record_table import KeyedQueries, table_of
from .sessions import RUNNING_CHILDREN

Verdict = Literal["pending", "approved", "denied", "expired", "withdrawn"]

_OF_PENDING_REQUESTS = """request_id IN (SELECT id FROM requests WHERE status = 'pending' AND {})
    ORDER BY request_id"""


@frozen
class Approval:
    """A tool call. `input` is a JSON object as text, and `reason` explains a denial.

    To withdraw an approval is to cancel its request, so `verdict` then stays `pending`.
    """

    request_id: str
    tool: str
    input: str
    cwd: str
    verdict: Verdict = "pending"
    reason: str = ""


class Approvals(KeyedQueries[Approval]):
    """The queries on approvals."""

    _table = table_of("approvals", Approval, key="request_id")

    def add(self, approval: Approval) -> None:
        self._table.insert(approval)

    def pending(self, after: str = "", limit: int = NO_LIMIT) -> list[Approval]:
        """Return the pending approvals that follow the request `after`, oldest first."""
        condition = _OF_PENDING_REQUESTS.format("target_id = ? AND id > ?")
        return self._table.where(f"{condition} LIMIT ?", (OPERATOR, after, limit))

    def pending_from(self, asker_id: str) -> list[Approval]:
        return self._table.where(_OF_PENDING_REQUESTS.format("asker_id = ?"), (asker_id,))

    def pending_askers(self) -> dict[str, str]:
        """Return the id of each pending approval's asker, by the id of its request."""
        sql = """SELECT id, asker_id FROM requests CROSS JOIN approvals ON request_id = id
            WHERE status = 'pending' AND target_id = ?"""
        return dict(self._db.rows(sql, (OPERATOR,)))

    def askers_among(self, session_ids: Collection[str]) -> list[str]:
        """Return those of the sessions that have an approval pending, in the order of their ids."""
        sql = f"""SELECT DISTINCT asker_id FROM requests CROSS JOIN approvals ON request_id = id
            WHERE status = 'pending' AND asker_id IN {each_of("?")} ORDER BY asker_id"""
        return self._db.values(sql, (as_list(session_ids),))

    def running_children_that_ask(self, parent_id: str) -> list[str]:
        """Return the ids of a session's running children that have an approval pending."""
        sql = f"""SELECT session_id FROM ({RUNNING_CHILDREN}) AS children WHERE EXISTS (
            SELECT 1 FROM requests CROSS JOIN approvals ON request_id = id
            WHERE status = 'pending' AND asker_id = session_id) ORDER BY session_id"""
        return self._db.values(sql, (parent_id,))

    def decide(self, request_id: str, verdict: Verdict, reason: str) -> None:
        self._table.update({"verdict": verdict, "reason": reason}, "request_id = ?", request_id)
