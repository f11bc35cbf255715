"""A holder's reason for giving a task up is its own text, which an alert has only on request."""

import trio

from moot.actors.attention.alerts import alert_of


async def test_the_reason_is_in_the_status_but_not_in_a_bare_alert(runtime, agents):
    async def give_up(handle, _launch):
        await handle.return_("The key sk-secret was refused", failed=True)

    agents.scripts["night-1"] = give_up
    await runtime.create_queue("night", command=["true"])
    await runtime.add_tasks("night", "Build it")
    await trio.sleep(60)
    [need] = (await runtime.fleet_status()).needs_you
    assert (need.kind, need.text) == ("failed-task", "The key sk-secret was refused")
    assert "sk-secret" not in repr(alert_of([need], include_text=False, origin=""))
