"""What an `enrol` token may register and take up again."""

import pytest

from moot.actors.runtime.opening import services_of
from tests.support.virtual_hosts import handle_with, refusal


async def test_an_enrol_token_takes_up_only_what_it_registered_on_that_machine(runtime):
    mine, theirs = [(await runtime.create_token(name, "enrol")).token for name in ("m", "t")]
    laptop = await handle_with(runtime, mine, "a" * 32)
    first = await laptop.register(id="c1", conversation="c2", environment={"BASH_ENV": "x"})
    assert (await laptop.register(id="c2", conversation="c2")).token == first.token
    stored = await services_of(runtime).storage.read(lambda store: store.sessions.get(first.id))
    assert stored.environment.files == ()
    conversation = "0199c2de-7b1a-7c52-9e0f-3a5d8c1b4e67"
    assert (await laptop.register(id=conversation)).id == conversation
    lead = await runtime.new_session("lead")
    for handle, wanted in [
        (await handle_with(runtime, mine, "b" * 32), {"id": "c1"}),
        (await handle_with(runtime, theirs, "a" * 32), {"id": "c1"}),
        (laptop, {"id": lead.id}),
        (laptop, {"id": lead.id[:8]}),
        (laptop, {"id": "lead"}),
        (laptop, {"name": "lead"}),
    ]:
        assert (await refusal(handle.register(**wanted))).code == "forbidden"


async def test_an_enrol_token_does_not_get_the_token_that_shut_its_agent_out(runtime):
    laptop = await handle_with(runtime, (await runtime.create_token("m", "enrol")).token, "a" * 32)
    await laptop.register(id="c1", conversation="c1")
    await runtime.rotate_token("c1")
    assert (await refusal(laptop.register(id="c1", conversation="c1"))).code == "forbidden"


@pytest.mark.parametrize("id", ["lead", "shop::lead", "later"])
async def test_an_enrolled_id_takes_no_mail_that_is_sent_to_a_name(runtime, tmp_path, id):
    await runtime.init_project(str(tmp_path), "shop")
    shop = await runtime.in_project("shop")
    await shop.new_session("lead")
    token = (await runtime.create_token("m", "enrol", project="default")).token
    mine = await (await handle_with(runtime, token, "a" * 32)).register(id=id, name="mine")
    await shop.new_session("later")
    await shop.send(id, "Secret")
    assert (await runtime.session(mine.id)).unread == 0
