"""A name or a command in moot's own words has to work in its reader's project."""

import json

import pytest
import trio

from moot.actors import Exit, Usage
from moot.actors.attention import alerts
from tests.support.helpers import (
    Background,
    bodies,
    configure,
    external,
    outcome_of,
    refused,
    settle,
)


@pytest.fixture
async def shop(runtime):
    await runtime.init_project("/srv/shop")
    return await runtime.in_project("shop")


@pytest.fixture
async def lead(shop):
    return await external(shop, "lead")


@pytest.fixture
async def w(runtime, shop):
    """`default::w`, which has a namesake in the shop."""
    await shop.new_session("w")
    return await external(runtime, "w")


async def test_a_barrier_names_the_sender_that_ended(lead, w):
    await w.return_()
    notice = (await lead.wait(["news"], senders=["default::w"], barrier=True)).notice
    assert notice.detail.startswith("default::w has ended")
    assert "`moot msg send default::w --revive TEXT`" in notice.guidance


async def test_a_notice_names_its_target_in_the_wait_and_in_the_inbox(lead, w):
    asked = await lead.request("default::w", "Ready?")
    await w.return_()
    notice = (await outcome_of(lead, asked.request_id)).notice
    assert notice.detail == "default::w finished without answering."
    [body] = await bodies(lead, all=True)
    assert f"{notice.detail} {notice.guidance}" in body


async def test_the_operator_gets_a_notice_that_works_in_any_project(runtime, shop, w):
    asked = await shop.request("default::w", "Ready?")
    await w.return_()
    for operator, name in [(shop, "default::w"), (runtime, "w")]:
        notice = (await outcome_of(operator, asked.request_id)).notice
        assert f"send {name} --revive" in notice.guidance
    told, returned = sorted(await bodies(shop, all=True))
    assert "send default::w --revive" in told
    assert returned == "default::w has returned."


async def test_without_projects_no_name_has_a_prefix(runtime):
    w = await external(runtime, "w")
    await runtime.request("w", "Ready?")
    await w.return_()
    told, returned = sorted(await bodies(runtime))
    assert "w finished without answering. Revive it with `moot msg send w --revive" in told
    assert returned == "w has returned."


@pytest.mark.parametrize(
    ("name", "there", "here"),
    [("x", "default::x", "x"), ("my x", "'default::my x'", "'my x'")],
)
async def test_a_warning_to_the_operator_is_for_its_project(runtime, shop, name, there, here):
    await (await external(runtime, name)).return_()
    for operator, word in [(shop, there), (runtime, here)]:
        warning = (await operator.send(f"default::{name}", "Hello")).delivery.warning
        assert f"`moot session resume {word}`" in warning


async def test_a_spent_budget_is_named_with_its_project(runtime, agents, lead):
    await agents.add("w")
    await runtime.set_budget("w", "1usd")
    agents.scripts["w"] = spend_two_dollars
    await runtime.send("w", "Go")
    await settle()
    asked = await lead.request("default::w", "More?")
    assert "`moot session budget default::w AMOUNT`" in asked.delivery.warning
    assert (await outcome_of(lead, asked.request_id)).notice.detail == asked.delivery.warning


async def spend_two_dollars(handle, launch):
    return Exit(usage=Usage(cost_usd=2))


async def test_the_daemons_messages_name_a_session_with_its_project(runtime, shop, lead, w):
    await shop.watch_session("default::w")
    await lead.schedule("default::w", "Later", delay=60)
    asked = await w.request("shop::lead", "Ready?")
    await lead.ack_page((await lead.page()).receipt)
    await w.cancel_request(asked.request_id)
    await runtime.kill("w")
    await runtime.delete_session("w")
    await trio.sleep(61)
    cancelled, lost = await bodies(lead)
    assert "from default::w was cancelled" in cancelled
    assert "because default::w was deleted" in lost
    assert await bodies(shop) == ["default::w has ended (killed)."]


async def test_a_list_of_topics_names_the_last_sender_with_its_project(runtime, shop, w):
    await w.pub("shop::news", "Hello")
    await runtime.notify("shop::w", "Red", "ci")
    senders = {stream.latest_sender for stream in (await shop.topics()).streams}
    assert senders == {"default::w", "ci"}
    assert (await runtime.topics("shop::news")).streams[0].latest_sender == "w"


def test_the_doctor_suggests_commands_that_work_in_any_project(moot):
    moot("session", "new", "w")
    moot("session", "kill", "w")
    moot("msg", "send", "w", "Hello")
    moot("project", "init", "shop")
    assert "`moot session resume default::w`" in moot.text("doctor", code=None).out


async def test_an_error_suggests_a_command_for_the_callers_project(runtime, shop, w):
    with refused("session-alive", "default::w has not ended. Use `moot session kill default::w`"):
        await shop.delete_session("default::w")
    with refused("session-alive", "^w has not ended. Use `moot session kill w`"):
        await shop.delete_session("w")


def test_a_refused_write_is_worded_for_the_callers_project_on_the_wire(moot):
    moot("session", "new", "w")
    moot("session", "kill", "w")
    moot("project", "init", "shop")
    error = moot("session", "watch", "default::w", code=1).error["error"]
    assert error.startswith("default::w has already ended")


async def test_a_deadlock_names_each_session_with_its_project(lead, w, nursery):
    waiting = Background(nursery, lead.ask, "default::w", "Ready?")
    await settle()
    Background(nursery, w.ask, "shop::lead", "Are you?")
    await settle()
    assert "lead -> default::w -> lead. default::w is waiting" in waiting.result.notice.detail
    nursery.cancel_scope.cancel()


async def test_a_queue_is_named_with_its_project(runtime, shop, lead):
    await runtime.create_queue("q")
    assert "`moot queue join default::q`" in (await lead.add_tasks("default::q", "Task")).warning
    await runtime.pause_queue("q")
    await trio.sleep(60)
    [need] = (await shop.needs()).needs_you
    assert need.command == "moot queue resume default::q"
    assert need.cause.startswith("default::q is paused")
    assert "moot queue resume default::q" in (await bodies(lead))[0]


async def test_an_alert_suggests_a_command_that_works_in_any_project(
    runtime, agents, shop, monkeypatch
):
    sent = []

    async def take(command, stdin):
        sent.append(json.loads(stdin))
        return 0

    monkeypatch.setattr(alerts, "_run", take)
    await configure(runtime, '[alerts]\ncommand = ["page-me"]')
    await agents.add("w", crash, prompt="Go")
    await trio.sleep(3600)
    assert sent[0]["needs_you"][0]["command"] == "moot session resume default::w"


async def crash(handle, launch):
    return Exit(1)
