"""A program that sends one alert with Apprise. It reads `url`, `title` and `body` as JSON."""

import json
import sys
from typing import Any, cast

NO_APPRISE, _BAD_URL, _NOT_TAKEN = 10, 11, 12

# By exit code. Apprise's own words are not passed on, since they may quote the URL.
FAILURES = {
    _BAD_URL: "Apprise does not accept the URL",
    _NOT_TAKEN: "the service could not be reached, or refused it",
}

# Chat services act on @everyone and <!channel> even in plain text. These two act on nothing.
_LITERAL_SERVICES = ("ntfy", "json")
_DISARMED = str.maketrans({"@": "@\N{ZERO WIDTH SPACE}", ">": "\N{FULLWIDTH GREATER-THAN SIGN}"})


def send(url: str, title: str, body: str) -> int:
    try:
        from apprise import Apprise, NotifyFormat
    except ImportError:
        return NO_APPRISE
    service = cast(Any, Apprise())  # its own annotations are incomplete
    if not service.add(url):
        return _BAD_URL
    if not url.lower().startswith(_LITERAL_SERVICES):
        body = body.translate(_DISARMED)
    return 0 if service.notify(body, title, body_format=NotifyFormat.TEXT) else _NOT_TAKEN


if __name__ == "__main__":
    sys.exit(send(**json.loads(sys.stdin.buffer.read())))
