import trio

from tests.support.virtual_hosts import LEASE, Host


async def test_what_a_run_used_is_counted_once_even_if_it_was_abandoned(runtime):
    gpu, other = await Host.make(runtime, "gpu", "a"), await Host.make(runtime, "other", "b")
    async with gpu.present():
        await runtime.new_session("w", agent="claude", host="gpu", prompt="Train", budget="1usd")
        run_id = (await gpu.order())["run_id"]
    await trio.sleep(2 * LEASE)
    await runtime.stop("w")
    await trio.sleep(1)
    async with gpu.present(), other.present():
        assert gpu.runs == []
        for host, cost in [(other, 50), (gpu, 2), (gpu, 2)]:
            await host.call("settle", run_id=run_id, exit={"usage": {"cost_usd": cost}})
    session = await runtime.session("w")
    assert (session.usage.cost_usd, session.usage.runs, session.budget.is_spent) == (2, 1, True)
