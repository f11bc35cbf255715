"""`python -m tests.cli.browser.picture` renews the manual's picture of the terminal browser."""

import html
import re
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.gateway.web.chromium import launch_chromium
from tests.gateway.web.pictures import IMAGES
from tests.support.shell import Shell

from .pane import Pane

_CHILDREN = {
    "": ["lead", "release", "triage", "spike-redis"],
    "lead": ["api", "web", "reviewer", "docs"],
    "api": ["db-migration", "api-tests"],
    "web": ["login-form", "a11y-audit"],
    "release": ["changelog", "smoke-tests"],
    "triage": ["flaky-hunt"],
}
_FINDINGS = """Two findings on the refresh handler:
1. The old token stays valid after rotation.
2. The rate limit is keyed on the proxy's address."""

# A class is named after the terminal's code for its style.
_STYLE = """<style>
pre { float: left; margin: 0; padding: 12px; font: 15px/18px "DejaVu Sans Mono", monospace;
      color: #d7dce3; background: #161b22 }
.s1 { font-weight: bold } .s7 { color: #161b22; background: #d7dce3 } .s90 { color: #7d8590 }
.s31 { color: #f47067 } .s32 { color: #7ec67e } .s33 { color: #e8bf6a }
.s35 { color: #c792ea } .s36 { color: #56c8d0 }
</style>"""


def _a_team(moot):
    operator, session = moot.client(), moot.client
    for parent, children in _CHILDREN.items():
        for name in children:
            operator.new_session(name, parent=parent)
    for name in ("db-migration", "reviewer", "smoke-tests", "triage"):
        operator.set_state("working", name)
    operator.set_state("needs-input", "login-form")
    operator.kill("spike-redis")
    session("lead").send("api", "Take the token endpoints. The schema is in the planning room.")
    asked = session("api-tests").request("api", "Should an expired token give 401 or 403?")
    session("api").respond(asked.request_id, "401, with a WWW-Authenticate header.")
    session("lead").request("api", "Are the endpoints ready for review?")
    session("lead").request("web", "Is the form ready for review?")
    session("web").request("login-form", "Does it work without a mouse?")
    session("release").request("smoke-tests", "Is the candidate green?")
    session("api").request("db-migration", "Can sessions.expires_at be NOT NULL?")
    session("api").ack("inbox:", all=True)
    session("reviewer").send("api", _FINDINGS)


def _as_html(screen):
    spans, styles = [], {}
    for codes, text in re.findall(r"\x1b\[([\d;]*)m([^\x1b]*)", f"\x1b[0m{screen}"):
        for code in map(int, codes.split(";")):
            is_colour = 30 <= code <= 39 or code == 90
            styles = styles | {"colour" if is_colour else code: f"s{code}"} if code else {}
        spans.append(f'<span class="{" ".join(styles.values())}">{html.escape(text)}</span>')
    return f"{_STYLE}<pre>{''.join(spans)}</pre>"


def main():
    with tempfile.TemporaryDirectory() as folder, closing(Shell(Path(folder))) as moot:
        _a_team(moot)
        with closing(Pane(moot, "moot browse api", (100, 26))) as pane:
            pane.shows("Two findings", "q close")
            screen = pane.tmux("capture-pane", "-p", "-e")
    with sync_playwright() as playwright:
        page = launch_chromium(playwright, shutil.which("chromium")).new_page()
        page.set_content(_as_html(screen))
        page.locator("pre").screenshot(path=IMAGES / "browser.png")


if __name__ == "__main__":
    main()
