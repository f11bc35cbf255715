"""How soon a person sees a busy fleet."""

import os
import pty
import select
import subprocess
import termios
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from statistics import median

from tests.benchmarks.bodies import body
from tests.benchmarks.daemon import Daemon
from tests.benchmarks.findings import Finding, as_time
from tests.benchmarks.history import LAST_WORD, history
from tests.benchmarks.server import find_program
from tests.gateway.web.chromium import launch_chromium
from tests.support.waiting import TIMEOUT, eventually

from .searching import busy_fleet

_CHANGES_A_SECOND = 20
_SAMPLES = 9

# From a key's press until the frame after it has been painted.
_TIME_KEYS = """() => {
    window.keyTimes = [];
    addEventListener("keydown", ({ timeStamp }) => requestAnimationFrame(() => setTimeout(
        () => keyTimes.push((performance.now() - timeStamp) / 1000))));
}"""


def browse(bench):
    """The terminal browser opens on 200 sessions and 100,000 messages."""
    daemon = busy_fleet(bench)

    def open_it():
        screen, terminal = pty.openpty()
        bench.callback(os.close, screen)
        bench.callback(os.close, terminal)
        termios.tcsetwinsize(terminal, (40, 120))
        options = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
        env = daemon.env | {"TERM": "xterm-256color"}
        started = time.perf_counter()
        with subprocess.Popen([daemon.moot, "browse"], env=env, **options) as browser:
            try:
                _read_until(screen, LAST_WORD.encode())
                return time.perf_counter() - started
            finally:
                browser.kill()

    yield Finding("`moot browse` opens", as_time, *bench.interleave(open_it), at_most=1)


def _read_until(screen, wanted):
    drawn = b""
    while wanted not in drawn:
        assert select.select([screen], [], [], TIMEOUT)[0], f"it drew only {drawn[-2000:]}"
        drawn += os.read(screen, 1 << 16)


def _chromium(bench):
    from playwright.sync_api import sync_playwright  # slow to import, and few rows need it

    program = find_program("chromium", "CHROMIUM")
    chromium = launch_chromium(bench.enter_context(sync_playwright()), program)
    bench.callback(chromium.close)
    return chromium


def web(bench):
    """The web app opens on 200 sessions and 100,000 messages."""
    chromium = _chromium(bench)
    daemon = busy_fleet(bench)
    operator = daemon.client()
    sessions = len(operator.call("session.list")["sessions"])

    def open_it():
        link = operator.call("web.link")["url"]
        with chromium.new_context() as context:
            page = context.new_page()
            started = time.perf_counter()
            page.goto(link)
            # Playwright's own waits look ever more rarely, which would add up to half a second.
            eventually(lambda: page.locator(".tree a").count() == sessions)
            return time.perf_counter() - started

    yield Finding("The web app opens", as_time, *bench.interleave(open_it), at_most=1)


def crowded(bench):
    """The web app with 2,000 sessions, while a room gets 20 posts a second and states change."""
    chromium, sessions = _chromium(bench), bench.scaled(2000)
    daemon = Daemon(bench, history(sessions, bench.scaled(100_000)))
    operator, serials = daemon.client(), count()
    operator.write("room.create", name="hall")
    bench.enter_context(_bustle(daemon.client(), sessions))

    def until_it_shows(page, text, started):
        has_it = "text => document.body.textContent.includes(text)"
        page.wait_for_function(has_it, arg=text, polling=10, timeout=TIMEOUT * 1000)
        return time.perf_counter() - started

    def type_into(page, label, text):
        page.evaluate("keyTimes.length = 0")
        page.get_by_label(label, exact=True).press_sequentially(text, delay=50)
        eventually(lambda: page.evaluate("keyTimes.length") == len(text))
        return max(page.evaluate("keyTimes"))

    def see_a_post(page):
        text = f"Sample{next(serials)}x"
        operator.write("room.post", room="hall", body=text)
        return until_it_shows(page, text, time.perf_counter())

    def visit():
        link = operator.call("web.link")["url"]
        with chromium.new_context(bypass_csp=True) as context:
            page, started = context.new_page(), time.perf_counter()
            page.goto(link)
            opened = until_it_shows(page, f"{sessions:,} live", started)
            page.evaluate(_TIME_KEYS)
            filtered = type_into(page, "Filter by name or state", "agent-19")
            page.evaluate("location.hash = '#/rooms/hall'")
            typed = type_into(page, "Post to hall", "How is it going over there?")
            return opened, filtered, typed, median(see_a_post(page) for _ in range(_SAMPLES))

    opened, filtered, typed, seen = zip(*bench.interleave(visit)[0], strict=True)
    yield Finding(f"The web app opens on {sessions:,} busy sessions", as_time, opened, at_most=2)
    yield Finding("The slowest key in their filter", as_time, filtered, at_most=0.2)
    yield Finding("The slowest key in a busy room", as_time, typed, at_most=0.2)
    yield Finding("A post there → it is on the page", as_time, seen, at_most=1)


@contextmanager
def _bustle(operator, sessions):
    is_over = threading.Event()

    def keep_busy():
        for number in count():
            if is_over.wait(1 / _CHANGES_A_SECOND):
                return
            state = "awaiting" if number // sessions % 2 else "working"
            operator.write("session.set_state", session=f"agent-{number % sessions}", state=state)
            operator.write("room.post", room="hall", body=body(number))

    with ThreadPoolExecutor(1) as pool:
        busy = pool.submit(keep_busy)
        try:
            yield
        finally:
            is_over.set()
        busy.result()
