import json
import re

import pytest

from moot.actors import MootError
from tests.support.helpers import Background, bodies, external, read_page, refused, settle


async def project(runtime, name):
    await runtime.init_project(f"/srv/{name}")
    return await runtime.in_project(name)


@pytest.fixture
async def shop(runtime):
    return await project(runtime, "shop")


@pytest.fixture
async def blog(runtime):
    return await project(runtime, "blog")


async def test_the_same_names_live_side_by_side(runtime, shop, blog):
    operators = {"default": runtime, "shop": shop, "blog": blog}
    reviewers = {}
    for name, operator in operators.items():
        reviewers[name] = reviewer = await external(operator, "reviewer")
        await operator.create_room("plan")
        await reviewer.join("plan")
        await operator.send("reviewer", f"mail {name}", key="same")
        await operator.pub("ship/chat", f"chat {name}")
        await operator.post("plan", f"post {name}")
    for name, operator in operators.items():
        reviewer = reviewers[name]
        assert await bodies(reviewer) == [f"mail {name}"]
        assert await bodies(reviewer, "ship/chat") == [f"chat {name}"]
        assert await bodies(reviewer, "room:plan") == [f"post {name}"]
        assert [s.name for s in (await operator.sessions()).sessions] == ["reviewer"]
        assert [(r.name, r.members) for r in (await operator.rooms()).rooms] == [
            ("plan", ("reviewer",))
        ]
        assert [s.name for s in (await operator.topics()).streams if "/" in s.name] == ["ship/chat"]
        assert len((await operator.topics("inbox:")).streams) == 1
        for word in ("mail", "chat", "post"):
            assert [m.body for m in (await operator.search(word)).messages] == [f"{word} {name}"]
    everyone = (await shop.sessions(all_projects=True)).sessions
    assert [(s.name, s.project) for s in everyone] == [
        ("default::reviewer", ""),
        ("reviewer", "shop"),
        ("blog::reviewer", "blog"),
    ]
    found = (await runtime.search("chat", all_projects=True)).messages
    assert [m.stream for m in found] == ["blog::ship/chat", "shop::ship/chat", "ship/chat"]
    assert [m.body for m in (await runtime.search("post", "room:shop::")).messages] == ["post shop"]
    assert [s.name for s in (await runtime.topics("shop::sh")).streams] == ["shop::ship/chat"]
    assert len((await runtime.topics("ship/", all_projects=True)).streams) == 3


@pytest.mark.parametrize("home", ["default", "blog"])
async def test_a_reply_across_projects_finds_its_way_back_past_a_namesake(
    runtime, shop, blog, home
):
    far = await external(await runtime.in_project(home), "lead")
    near, reviewer = await external(shop, "lead"), await external(shop, "reviewer")
    await far.send("shop::reviewer", "hello")
    await far.send("shop::reviewer", "answer there", reply_to="news")
    page = await read_page(reviewer)
    assert [(m.sender_name, m.reply_to) for m in page.messages] == [
        (f"{home}::lead", ""),
        (f"{home}::lead", f"{home}::news"),
    ]
    assert f"{home}::lead" in page.text
    await reviewer.send(page.messages[0].sender_name, "hi")
    await reviewer.pub(page.messages[1].reply_to, "here")
    assert (await bodies(far), await bodies(near)) == (["hi"], [])
    assert (await bodies(far, "news"), await bodies(near, "news")) == (["here"], [])


async def test_a_page_marks_the_room_that_it_showed(runtime, shop):
    reader = await external(shop, "reader")
    for operator, room in ((runtime, "default::plan"), (shop, "plan")):
        await operator.create_room("plan")
        await reader.join(room)
    await runtime.post("plan", "far")
    await runtime.append_context("plan", "far notes")
    page = await reader.page()
    await shop.post("plan", "near")
    await reader.ack_page(page.receipt)
    assert "default::plan" in page.text
    assert await bodies(reader, "room:default::plan") == []
    assert [message.body for message in (await reader.page()).rooms] == ["near"]


async def test_a_plain_mention_means_the_rooms_own_project(shop, blog):
    await shop.create_room("plan")
    for operator in (shop, blog):
        await (await external(operator, "reviewer")).join("shop::plan", "mentions")
    assert (await shop.post("plan", "@reviewer look")).woken == ("reviewer",)
    assert (await shop.post("plan", "@blog::reviewer look")).woken == ("blog::reviewer",)


async def test_an_exact_local_name_wins(runtime):
    local = await external(runtime, "shop::reviewer")
    await runtime.pub("shop::news", "before")
    shop = await project(runtime, "shop")
    theirs = await external(shop, "reviewer")
    await runtime.send("shop::reviewer", "x")
    await runtime.pub("shop::news", "after")
    await runtime.pub("std::vector", "no such project")
    assert (await bodies(local), await bodies(theirs)) == (["x"], [])
    assert (await bodies(local, "shop::news"), await bodies(theirs, "news")) == (
        ["before", "after"],
        [],
    )
    assert await bodies(theirs, "default::std::vector") == ["no such project"]


async def test_an_error_names_a_match_in_another_project(runtime, shop, blog):
    await shop.new_session("reviewer")
    await runtime.create_room("plan")
    with refused("unknown-target", "Another project has that name: shop::reviewer"):
        await blog.send("reviewer", "x")
    with refused("unknown-room", "Another project has that name: default::plan"):
        await blog.post("plan", "x")
    with refused("unknown-project", "There are: default, blog, shop"):
        await runtime.in_project("shpo")


@pytest.mark.parametrize("stream", ["inbox:operator", "_system.status", "room:plan"])
async def test_a_project_is_no_way_into_a_reserved_stream(shop, stream):
    with refused("forbidden"):
        await shop.pub(f"default::{stream}", "forged")
    with refused("forbidden"):
        await (await external(shop, "a")).read(f"default::{stream}")


async def test_a_session_and_its_children_stay_in_its_project(shop, blog):
    lead = await (await external(shop, "lead")).in_project("blog")
    assert (await lead.new_session("aide")).project == "shop"
    assert (await blog.sessions()).sessions == ()


async def test_the_operator_has_one_inbox(runtime, shop, blog):
    await (await external(shop, "a")).send("operator", "from shop")
    await (await external(blog, "a")).send("operator", "from blog")
    assert [m.sender_name for m in (await shop.read("inbox:")).messages] == ["a", "blog::a"]
    await read_page(blog)
    assert await bodies(runtime) == []


async def test_a_notice_suggests_a_command_that_hits_no_namesake(runtime, shop, nursery):
    await runtime.new_session("worker")
    lead = await external(shop, "lead")
    waiting = Background(nursery, lead.ask, "default::worker", "ready?")
    await settle()
    await (await runtime.acting_as("worker")).return_()
    await settle()
    assert waiting.result.notice.session == "default::worker"
    assert "moot msg send default::worker --revive" in waiting.result.notice.guidance
    assert "resume default::worker" in (await lead.send("default::worker", "x")).delivery.warning


async def test_no_result_shows_a_name_in_its_stored_form(runtime, shop, blog):
    lead, aide = await external(shop, "lead"), await external(blog, "aide")
    await shop.create_room("plan")
    asked = await lead.request("blog::aide", "q")
    jailed = await shop.notify("lead", "x", "pr", author="eve")
    calls = [
        (aide, "room.join", {"room": "shop::plan"}),
        (lead, "room.post", {"room": "plan", "body": "x"}),
        (lead, "room.context.append", {"room": "plan", "text": "x"}),
        (aide, "room.context.history", {"room": "shop::plan"}),
        (aide, "room.context.show", {"room": "shop::plan"}),
        (lead, "session.new", {"name": "kid"}),
        (lead, "msg.send_children", {"body": "x"}),
        (lead, "msg.pub", {"topic": "t", "body": "x", "reply_to": "u"}),
        (aide, "page.read", {}),
        (aide, "session.return", {}),
        (lead, "request.wait", {"request_ids": [asked.request_id]}),
        (lead, "msg.wait", {"topics": ["t"], "senders": ["blog::aide"], "barrier": True}),
        (lead, "msg.send", {"to": "blog::aide", "body": "x"}),
        (lead, "msg.list", {}),
        (lead, "whoami", {}),
        (runtime, "jail.show", {"id": jailed.id}),
        (runtime, "page.read", {}),
        (runtime, "msg.read", {"topic": "_system.status"}),
        (runtime, "request.list", {"all": True, "all_projects": True}),
        *(
            (runtime, kind, {"all_projects": True})
            for kind in ("session.list", "room.list", "msg.topics", "jail.list")
        ),
    ]
    version = (await runtime.watch(timeout=0)).version
    for handle, method, params in [*calls, (runtime, "fleet.watch", {"version": version})]:
        result = json.dumps(await handle.call(method, params))
        assert not re.search(r"\\(u00|x)1f", result), method


async def test_removing_a_project_deletes_nothing(runtime, shop):
    await shop.pub("news", "kept")
    await runtime.remove_project("shop")
    assert (await runtime.projects()).projects == ()
    assert await bodies(runtime, "shop::news") == ["kept"]
    await runtime.init_project("/srv/elsewhere", "shop")
    assert await bodies(await runtime.in_project("shop"), "news") == ["kept"]


@pytest.mark.parametrize("name", ["default", "inbox", "a::b", "a b", "_x", "x" * 65, "SHOP"])
async def test_a_bad_name_for_a_project_is_refused(runtime, shop, name):
    with pytest.raises(MootError):
        await runtime.init_project("/srv/other", name)
    assert [project.name for project in (await runtime.projects()).projects] == ["shop"]


async def test_a_chosen_id_takes_no_mail_from_a_namesake_in_another_project(runtime, shop):
    theirs = await external(shop, "lead")
    ours = await runtime.register(id="lead")
    assert (ours.name, (await runtime.register(id="lead")).id) == ("lead", ours.id)
    await shop.send("lead", "For the shop")
    await runtime.send("lead", "For us")
    assert await bodies(theirs) == ["For the shop"]
    assert await bodies(await runtime.acting_as(ours.id)) == ["For us"]
    await external(shop, "reviewer")
    for id, name in [("reviewer", "another"), ("shop::reviewer", "")]:
        with refused("name-taken", "already stands for the session"):
            await runtime.register(id=id, name=name)


async def test_no_name_is_given_out_that_is_an_id_in_another_project(runtime, shop):
    for id in ("worker", "worker-2"):
        assert (await runtime.register(id=id)).id == id
    with refused("name-taken", "the id of a session in another project"):
        await shop.new_session("worker")
    with refused("name-taken", "the id of a session in another project"):
        await shop.register(name="worker")
    assert (await shop.delegate("Build", command=["make"])).session == "worker-3"
