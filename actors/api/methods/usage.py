"""What the fleet has used, over time."""

from attrs import asdict, frozen

from ....storage.database import timestamp
from ....storage.errors import MootError
from ....storage.store import Store
from ....storage.usage import NO_SPENDING, Spending
from ...attention.report import FleetUsage, fleet_usage
from ..caller import Caller
from ..scope import find_project
from .call import Label, Query, method

_MOST_PERIODS = 1000


@frozen
class Period(Spending):
    """The runs that ended in one step of time."""

    start: str


@frozen
class UsageHistory:
    periods: tuple[Period, ...]
    total: FleetUsage


@method("usage.history", "operator", also=["viewer"])
class ShowUsageHistory(Query[UsageHistory]):
    """What runs reported in each `step` seconds from `start`, a Unix time, until now.

    It covers one `project`, or else all of them.
    """

    spans_projects = True

    start: float
    step: float = 3600
    project: Label = ""

    def may_be_slow(self) -> bool:
        return True

    def read(self, store: Store, caller: Caller) -> UsageHistory:
        length = store.wall_time - self.start
        if self.step < 1 or length >= _MOST_PERIODS * self.step:
            limit = f"at least 1, and make at most {_MOST_PERIODS:,} periods"
            raise MootError("invalid", f"step: It must be {limit}.")
        project = find_project(store, self.project) if self.project else None
        used = store.usage.by_interval(self.start, self.step, project)
        periods = (
            Period(**asdict(used.get(n, NO_SPENDING)), start=timestamp(self.start + n * self.step))
            for n in range(int(length // self.step) + 1)
        )
        return UsageHistory(tuple(periods), fleet_usage(store, self.start, project))
