"""The number of statements on the common paths. BEGIN and COMMIT count too."""

import pytest
import trio

from moot.actors.writer.pruner import Pruner
from moot.actors.writer.search_indexer import Indexer
from tests.support.helpers import external

from .fleet import FEW, MANY, come_to_rest


@pytest.fixture
def without_upkeep(monkeypatch):
    """Indexing and pruning come later, and once for many writes."""

    async def rest(self):
        pass

    monkeypatch.setattr(Indexer, "act", rest)
    monkeypatch.setattr(Pruner, "act", rest)


@pytest.mark.usefixtures("without_upkeep")
def test_the_common_paths_keep_to_their_budgets(fleet_of, in_fleet):
    async def scenario(runtime, cost_of):
        await runtime.new_session("headless", command=["true"])
        await runtime.new_session("external")
        outsider, member = await runtime.acting_as("external"), await runtime.acting_as("reader")
        for number in range(5):
            await runtime.post(f"room-{number}", "hello")
        for session in (outsider, member):
            await session.whoami()  # only one sign of life a minute costs a statement
        await come_to_rest()
        costs = {
            "publish": await cost_of(runtime.pub("news", "hello")),
            "send": await cost_of(runtime.send("external", "hello")),
            "send with its run": await cost_of(runtime.send("headless", "hello")),
            "Page": await cost_of(outsider.page(peek=True)),
            "Page of five rooms": await cost_of(member.page(peek=True)),
            "ack": await cost_of(outsider.ack_page((await outsider.page()).receipt)),
            "change of state": await cost_of(outsider.set_state("working")),
        }
        assert (await runtime.session("headless")).runs == 1
        return {path: cost.statements for path, cost in costs.items()}

    budgets = {
        "publish": 7,
        "send": 13,
        "send with its run": 55,
        "Page": 7,
        "Page of five rooms": 9,
        "ack": 19,
        "change of state": 19,
    }
    counts = in_fleet(fleet_of(FEW, FEW), scenario)
    assert {path: count for path, count in counts.items() if count > budgets[path]} == {}


@pytest.mark.usefixtures("without_upkeep")
def test_sends_that_come_together_share_their_statements(fleet_of, in_fleet):
    async def scenario(runtime, cost_of):
        async def all_send(senders):
            async with trio.open_nursery() as nursery:
                for number, sender in enumerate(senders):
                    nursery.start_soon(sender.send, f"peer-{number + 1}", "hello")

        peers = [await external(runtime, f"peer-{number}") for number in range(21)]
        await all_send(peers[:-1])  # only one sign of life a minute costs a statement
        await come_to_rest()
        costs = [await cost_of(all_send(peers[:size])) for size in (2, 20)]
        # The meter counts each row of an `executemany` as a statement.
        return [[n for sql, n in cost.runs.items() if " VALUES " not in sql] for cost in costs]

    few, many = in_fleet(fleet_of(FEW, FEW), scenario)
    assert few == many


def test_an_idle_daemon_runs_no_statement(fleet_of, in_fleet):
    async def scenario(runtime, cost_of):
        reader = await runtime.acting_as("sibling-1")
        await reader.ack_page((await reader.page()).receipt)
        async with trio.open_nursery() as waits:
            waits.start_soon(reader.arm)
            waits.start_soon(reader.wait, ["silence"])
            await come_to_rest()
            cost = await cost_of(trio.sleep(12 * 3600))
            assert len(waits.child_tasks) == 2
            waits.cancel_scope.cancel()
        return cost

    assert not in_fleet(fleet_of(MANY, FEW), scenario).runs
