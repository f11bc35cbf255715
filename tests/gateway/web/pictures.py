"""`python -m tests.gateway.web.pictures` renews the manual's pictures of the web app."""

import shutil
import tempfile
from contextlib import closing
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.support.shell import Shell

from .app import SCREENS, App
from .chromium import launch_chromium
from .scene import a_night

IMAGES = Path(__file__).parents[3] / "docs" / "images"

# The screen, its colours, where to go, and the text that shows when that has been drawn.
PICTURES = {
    "web": ("desktop", "light", ("Overview",), "git push"),
    "web-queue": ("desktop", "dark", ("Queues", "night"), "Rebuild the index"),
}


def main():
    with tempfile.TemporaryDirectory() as folder, closing(Shell(Path(folder))) as moot:
        operator = moot.client()
        a_night(moot, operator)
        with sync_playwright() as playwright:
            chromium = launch_chromium(playwright, shutil.which("chromium"))
            for name, (screen, colours, place, text) in PICTURES.items():
                with chromium.new_context(**SCREENS[screen], color_scheme=colours) as context:
                    app = App(context.new_page(), operator)
                    app.open(*place)
                    app.shows(text)
                    app.page.locator("[aria-disabled]").first.wait_for(state="detached")
                    app.page.screenshot(path=IMAGES / f"{name}.png")


if __name__ == "__main__":
    main()
