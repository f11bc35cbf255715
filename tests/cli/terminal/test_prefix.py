import psutil
import pytest

from tests.support.waiting import eventually

from .rig import PASTES, PREFIX

pytestmark = pytest.mark.slow_after_first

MODES = (
    "alternate_on",
    "mouse_button_flag",
    "mouse_sgr_flag",
    "cursor_flag",
    "keypad_cursor_flag",
    "keypad_flag",
    "scroll_region_upper",
    "scroll_region_lower",
)
FULL_SCREEN = "\x1b[?1049h\x1b[?1002;1006h\x1b[?25l\x1b[?1h\x1b=\x1b[2;30r\x1b[5;5H\x1b[32m"


def test_the_prefix_twice_or_before_another_key_goes_through(run, puppet):
    terminal = run()
    kitty, release = "\x1b[98;5u", "\x1b[98;5:3u"

    terminal.type(f"a{PREFIX}{PREFIX}m{PREFIX}x{kitty}{release}{kitty}.")

    eventually(lambda: puppet.input == f"a{PREFIX}m{PREFIX}x{release}{kitty}.")


def test_another_prefix_can_be_set_and_a_run_in_this_terminal_says_why_it_stays(moot, run, puppet):
    moot.configure('[terminal]\nprefix = "ctrl+]"')
    terminal = run()

    terminal.type(f"{PREFIX}d\x1dd")
    terminal.wait_for("cannot detach")
    terminal.type(" on")

    eventually(lambda: puppet.input == f"{PREFIX}don")


@pytest.mark.parametrize("modes", ["", FULL_SCREEN], ids=["inline", "full screen"])
def test_after_the_browser_the_screen_is_back_with_nothing_lost(moot, in_tmux, puppet, modes):
    tmux = in_tmux("run", "--name", "api", "--", *puppet.command, "older\r\n" + modes)
    tmux.wait_for("puppet is ready")
    moot.client().send("api", "a body to browse", quiet=True)
    puppet.write("\x1b[1mbold\x1b[22m, a query \x1b[6n")
    puppet.wait_for("R")
    puppet.write("and half of a sequence: \x1b[3")
    tmux.wait_for("and half")
    screen, state, typed = tmux.screen("-e"), tmux.state(*MODES), puppet.input

    tmux.type(f"{PREFIX}m")
    tmux.wait_for("a body to browse")
    puppet.write("1mred" + "\x1b[0m" * 100_000 + " meanwhile")  # more than a PTY holds
    assert "meanwhile" not in tmux.screen()
    tmux.type("q")

    tmux.wait_for("sequence: red meanwhile")
    assert tmux.screen("-e").startswith(screen)
    assert tmux.state(*MODES) == state
    tmux.type(".")
    eventually(lambda: puppet.input == typed + ".")
    assert moot.client().session("api").unread == 1


def test_the_browser_is_the_persons_and_has_none_of_the_agents_modes(moot, run, puppet):
    terminal = run("\x1b[>1u\x1b[>4;2m" + PASTES)
    runner = psutil.Process(terminal.process.pid)
    moot.client().send("api", "a body to browse", quiet=True)

    terminal.type("\x1b[98;5u\x1b[109u")
    eventually(lambda: "a body to browse" in terminal.screen())

    [browser] = [child for child in runner.children() if "browse" in child.cmdline()]
    assert not {"MOOT_TOKEN", "MOOT_SESSION_ID"} & set(browser.environ())
    assert all(undone in terminal.output for undone in (b"\x1b[<1u", b"\x1b[>4m"))

    moot.client().send("api", "this one wakes")
    puppet.wait_for("\r")
    browser.kill()
    eventually(lambda: terminal.output.count(b"\x1b[>1u") == 2)
    eventually(lambda: terminal.output.count(b"\x1b[>4;2m") == 2)


def test_keys_pressed_while_the_browser_exits_reach_the_agent(run, puppet):
    terminal = run()
    terminal.type(f"{PREFIX}m")
    eventually(lambda: "Topics" in terminal.screen())

    terminal.type("q")
    terminal.wait_for("\x1b[?1049l")
    terminal.type("quick")

    eventually(lambda: puppet.input == "quick")


def test_a_full_screen_too_busy_to_play_again_is_asked_to_redraw(run, puppet):
    terminal = run("\x1b[?1049h")
    puppet.do(r"write('\x1b[Hbusy' * 200_000 + 'done')")
    terminal.wait_for("done")

    terminal.type(f"{PREFIX}d ")

    eventually(lambda: puppet.seen("size")[1:][-1:] == [[120, 30]])


def test_an_agent_that_exits_behind_the_browser_has_its_last_words_shown(moot, run, puppet):
    terminal = run()
    moot.client().send("api", "a body to browse", quiet=True)
    terminal.type(f"{PREFIX}m")
    eventually(lambda: "a body to browse" in terminal.screen())

    puppet.do("write('last words'); sys.exit(0)", wait=False)

    assert terminal.exit_code() == 0
    terminal.wait_for("last words")
    assert terminal.output.rindex(b"\x1b[?1049l") < terminal.output.index(b"last words")
    assert terminal.mode == terminal.mode_at_start
