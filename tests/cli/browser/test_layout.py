import random

from moot.cli.browser.lines import width_of
from moot.cli.browser.model import Model
from moot.cli.browser.screen import Screen

PIECES = [
    "word ",
    "漢字",
    "👩‍👩‍👧",
    "e\u0301",
    "\n",
    "\t",
    "\r",
    "\x1b[31m",
    "\u202e",
    "\u200b",
    "x" * 90,
]


async def test_at_any_size_and_after_any_keys_every_line_fits_and_is_safe(runtime):
    chance = random.Random(6)

    def text():
        return "".join(chance.choices(PIECES, k=chance.randint(1, 10)))

    parent = ""
    await runtime.create_queue("列" * 40)
    for _ in range(3):
        await runtime.add_tasks("列" * 40, "a task " + text())
    await runtime.respond((await runtime.take_task("列" * 40)).task.request_id, "done " + text())
    for number in range(8):
        name = f"{'名' * number * 4}{number}"
        parent = (await runtime.new_session(name, title=text(), parent=parent)).id
        await runtime.create_room(name, text())
        for _ in range(6):
            sent = await runtime.send(name, text(), thread_id=chance.choice(["", text()[:99]]))
            await runtime.send(name, text(), thread_id=sent.id)
            await runtime.post(name, text())
            await runtime.pub("/".join([name[-9:]] * (number + 1)), text())
    model = Model(runtime, parent, is_operator=True)
    screen = Screen(model)

    for _ in range(400):
        if chance.random() < 0.3:
            model.open_tab(chance.choice(["direct", "topics", "rooms", "queues"]))
            model.move_selection(chance.randint(-9, 9))
        await model.load()
        if chance.random() < 0.2:
            model.enter()
            await model.load()
        model.history.move(chance.randint(-3, 3))
        screen.shows_help = chance.random() < 0.1
        width, height = chance.randint(1, 130), chance.randint(1, 30)
        lines = screen.lines(width, height)
        drawn = "".join(text for line in lines for _, text in line)
        assert len(lines) == height
        assert max(map(width_of, lines)) <= width
        assert not set(drawn) & set("\n\t\r\x1b\u202e")
        if width >= 20 and height >= 8 and model.history.messages and not screen.shows_help:
            assert "▶ " in drawn


async def test_an_older_message_shows_when_it_has_been_read(runtime):
    await runtime.new_session("ann")
    for number in range(120):
        await runtime.send("ann", f"note {number}")
    model = Model(runtime, (await runtime.session("ann")).id, is_operator=True)
    await model.load()
    assert len(model.history.messages) < 120
    while model.history.has_older:
        model.history.move(-120)
        await model.load()
    model.history.move(-120)

    version = (await runtime.watch()).version
    await runtime.ack("inbox:ann", through=1, reader="ann")
    model.mark_stale(await runtime.watch(version))
    await model.load()
    assert model.history.index == 0
    assert [message.read for message in model.history.messages] == [True] + [False] * 119


async def test_what_needs_the_operator_is_counted_and_listed_while_it_stands(runtime):
    await runtime.new_session("ann")
    model = Model(runtime, "", is_operator=True)
    await model.load()
    version = (await runtime.watch()).version
    asked = await (await runtime.acting_as("ann")).request("operator", "Which\x1b branch?")

    async def drawn():
        model.mark_stale(await runtime.watch(version))
        await model.load()
        return "".join(text for line in Screen(model).lines(120, 24) for _, text in line)

    assert "Needs you 1" in await drawn()
    model.open_tab("needs")
    assert "│ Which\\x1b branch?" in await drawn()
    assert f"moot msg respond {asked.request_id}" in await drawn()
    await runtime.dismiss(["question"])
    assert "Nothing needs you." in await drawn()


async def test_an_answer_that_is_cut_says_how_to_get_the_rest(runtime):
    await runtime.create_queue("night")
    await runtime.add_tasks("night", "Report")
    await runtime.respond((await runtime.take_task("night")).task.request_id, "word " * 5000)
    model = Model(runtime, "", is_operator=True)
    model.open_tab("queues")
    await model.load()
    model.enter()
    await model.load()
    model.move_selection(1)

    drawn = "".join(text for line in Screen(model).lines(200, 200) for _, text in line)
    assert drawn.count("word") == 4000
    assert "The rest: moot queue show night --state done --full" in drawn
