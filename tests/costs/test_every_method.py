"""No method costs more in a large fleet than in a small one, unless its case says why."""

import pytest

from moot.actors import MootError
from moot.actors.api.methods import TABLE
from tests.support.schemas import check_against_the_description

from .cases import CASES, SKIMS, SWEEPS, WRITES_EACH
from .fleet import CALLERS, FEW, MANY

_MORE = MANY - FEW
_STEPS_OF_SLACK = 900  # less than one for each thing more, so that no scan gets through
_STEPS_TO_SKIM_ONE = 15
_STEPS_FOR_EACH_ROOM = 500
_STEPS_FOR_EACH = 1500  # anything that grows by the square takes more
_STATEMENTS_FOR_EACH = 12

# Nobody else may be refused, or a case would measure nothing.
_REFUSALS = {
    "operator": ("needs-session", "no-parent", "no-children", "no-alerts"),
    "me": ("forbidden",),
}


def test_every_method_has_a_case():
    assert {case.method for case in CASES} == set(TABLE), "Add a line to tests/costs/cases.py."


@pytest.mark.parametrize("caller", CALLERS)
@pytest.mark.slow_after_first
def test_costs_stay_flat(caller, fleet_of, in_fleet):
    def costs_in(fleet):
        return in_fleet(fleet, lambda *given: _make_every_call(fleet.ids[caller], caller, *given))

    sizes = [(FEW, FEW), (MANY, FEW), (MANY, MANY)]
    costs = [costs_in(fleet_of(size, rooms)) for size, rooms in sizes]
    faults = [
        f"{case.method} {case.params}: {fault}"
        for case, *of_case in zip(CASES, *costs, strict=True)
        for fault in _faults(case.excuse, *of_case)
    ]
    assert not faults, "\n".join(faults)


async def _make_every_call(ids, caller, runtime, cost_of):
    handle = await runtime.acting_as(caller)

    async def call(case):
        params = case.params_with(ids)
        try:
            result = await handle.call(case.method, params)
        except MootError as error:
            is_barred = caller != "operator" and "session" in TABLE[case.method].roles
            if error.code not in _REFUSALS[caller] or is_barred:
                raise
        else:  # this is the one place where every method is called
            check_against_the_description(case.method, params, result)

    return [await cost_of(call(case)) for case in CASES]


def _faults(excuse, small, large, with_many_rooms):
    for larger in (large, with_many_rooms):
        more = larger.statements - small.statements
        if excuse not in (WRITES_EACH, SWEEPS) and more:
            yield f"{more} more statements: {_worst(larger.runs - small.runs)}"
        elif more > _MORE * _STATEMENTS_FOR_EACH:
            yield f"{more} more statements is too many even for a row each"
        elif excuse == WRITES_EACH and more and larger.rows_written - small.rows_written < _MORE:
            yield "it does not write a row for each"
    for_each = {"": 0, SKIMS: _STEPS_TO_SKIM_ONE}.get(excuse, _STEPS_FOR_EACH)
    if large.steps.total() - small.steps.total() > _STEPS_OF_SLACK + _MORE * for_each:
        yield f"more steps: {_worst(large.steps - small.steps)}"
    # A member's mail is looked for in each of its rooms, though in one statement.
    for_each_room = _STEPS_FOR_EACH_ROOM * max(1, sum(map(_reads_rooms, large.runs.elements())))
    if with_many_rooms.steps.total() - large.steps.total() > _MORE * for_each_room:
        yield f"more steps for each room: {_worst(with_many_rooms.steps - large.steps)}"


def _reads_rooms(sql):
    return "FROM members" in sql


def _worst(counts):
    return [(count, sql[-160:]) for sql, count in counts.most_common(2)]
