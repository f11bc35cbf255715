"""A search finds what was meant, shows why, and leads to the message."""

from playwright.sync_api import expect

from .app import agent, on_every_screen
from .traffic import call_many

pytestmark = on_every_screen


def test_a_hit_opens_among_its_neighbours_with_the_match_in_sight(moot, operator, app):
    operator.create_room("archive")
    operator.post("archive", "before")
    operator.post("archive", "a login line\n" * 60 + "the **log** of the Café\n" + "more\n" * 30)
    operator.post("archive", "データベースの移行が完了")
    call_many(moot, "room.post", [{"room": "archive", "body": "later"}] * 5000)
    app.open("Search")
    marks = app.page.locator("mark")
    app.field("Search messages").fill("移行")
    expect(marks).to_have_text(["移行"])
    app.field("Search messages").fill("cafe LOG")
    expect(marks).to_have_text(["log", "Café"])
    expect(marks.last).to_be_in_viewport()

    app.bodies.click()
    expect(app.bodies.first).to_have_text("before")
    expect(app.bodies.nth(2)).to_contain_text("移行")
    expect(marks).to_have_text(["log", "Café"])
    expect(marks.last).to_be_in_viewport()
    assert app.fits_the_screen()


def test_back_returns_to_the_same_filters_pages_and_place(moot, operator, app):
    call_many(moot, "msg.pub", [{"topic": "log", "body": f"cookie {n}."} for n in range(80)])
    agent(moot, operator, "api").pub("log", "cookie of another")
    app.open("Search")
    app.field("Sender").fill("operator")
    app.field("Period").select_option(label="Last hour")
    app.field("Search messages").fill("cookie")
    app.button("Load more results").click()
    hit = app.page.get_by_text("cookie 10.")
    hit.scroll_into_view_if_needed()  # the page hears of it a frame later, which a click awaits
    hit.click()
    expect(app.page.locator("article[aria-current]")).to_contain_text("cookie 10.")

    app.page.go_back()
    expect(app.bodies).to_have_count(80)
    expect(app.message("cookie 10.")).to_be_in_viewport()
    app.page.reload()
    expect(app.field("Sender")).to_have_value("operator")
    expect(app.field("Period")).to_have_value("3600")
    app.shows("50 results so far")


def test_rooms_and_senders_are_found_by_their_plain_names(moot, operator, app):
    api = agent(moot, operator, "api")
    operator.create_room("archive")
    call_many(moot, "msg.pub", [{"topic": "archived/x", "body": "plan in a topic"}] * 60)
    api.post("archive", "plan in the room")
    api.pub("other", "plan elsewhere")
    app.open("Search")
    names = app.page.get_by_role("group", name="Names").get_by_role("link")
    for words, name in ("archive", "archive"), ("API", "api"):
        app.field("Search messages").fill(words)
        expect(names).to_have_text([name])

    app.field("Search messages").fill("plan")
    app.field("Room or topic").fill("archive")
    expect(app.bodies.first).to_have_text("plan in the room")
    app.button("Load more results").click()
    expect(app.bodies).to_have_count(61)
    app.field("Sender").fill("AP")
    app.shows("No sender has that name")
    app.field("Sender").fill("API")
    expect(app.bodies).to_have_text(["plan in the room"])


def test_a_search_keeps_to_the_chosen_project(operator, app):
    operator.init_project("/srv/shop")
    for prefix, project in ("", "default"), ("shop::", "shop"):
        operator.create_room(f"{prefix}archive")
        operator.post(f"{prefix}archive", f"plan of {project}")
    app.open("Search")
    app.field("Room or topic").fill("Archive")
    app.field("Search messages").fill("plan")
    expect(app.bodies).to_have_text(["plan of shop", "plan of default"])
    for project in "default", "shop":
        app.field("Project").select_option(project)
        expect(app.bodies).to_have_text([f"plan of {project}"])
    app.bodies.click()
    expect(app.page.locator("article[aria-current]")).to_contain_text("plan of shop")
