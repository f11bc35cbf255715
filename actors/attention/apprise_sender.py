"""A program that sends one alert with Apprise. It reads `url`, `title` and `bodies` as JSON."""

import json
import sys
from typing import Any, cast

NO_APPRISE, _BAD_URL, _NOT_TAKEN = 10, 11, 12

# By exit code. Apprise's own words are not passed on, since they may quote the URL.
FAILURES = {
    _BAD_URL: "Apprise does not accept the URL",
    _NOT_TAKEN: "the service could not be reached, or refused it",
}

# Chat services act on @everyone and <!channel> even in plain text. These two services do not.
_LITERAL_SERVICES = ("ntfy", "json")
_ESCAPES = str.maketrans({"@": "@\N{ZERO WIDTH SPACE}", ">": "\N{FULLWIDTH GREATER-THAN SIGN}"})

# ntfy takes 4,096 bytes, and Apprise turns a long post into a file, which a server may refuse.
_MOST_BYTES_AS_JSON = 4000
_ROOM_AROUND_A_TITLE = 16  # for the marks that Apprise adds when the title counts as body


def send(url: str, title: str, bodies: list[str]) -> int:
    """Send the first of `bodies` that the service can take whole, or else the last."""
    try:
        from apprise import Apprise, NotifyFormat, OverflowMode
    except ImportError:
        return NO_APPRISE
    services = cast(Any, Apprise())  # its own annotations are incomplete
    if not services.add(url):
        return _BAD_URL
    if not url.lower().startswith(_LITERAL_SERVICES):
        bodies = [body.translate(_ESCAPES) for body in bodies]
    for service in services:
        if service.overflow_mode != OverflowMode.SPLIT:  # which a URL may ask for
            bodies = [body for body in bodies if _fits(service, title, body)] or bodies[-1:]
            # By default Apprise cuts nothing, and the title may be too long as well.
            service.overflow_mode = OverflowMode.TRUNCATE
    return 0 if services.notify(bodies[0], title, body_format=NotifyFormat.TEXT) else _NOT_TAKEN


def _fits(service: Any, title: str, body: str) -> bool:
    """Return whether a body is within a service's limits. Counting bytes errs on the safe side."""
    from apprise import NotifyFormat, conversion

    room = service.body_maxlen
    if service.title_maxlen <= 0 or service.overflow_amalgamate_title:
        body, room = f"{title}\n{body}", room - _ROOM_AROUND_A_TITLE
    if 0 < service.body_max_line_count < len(body.splitlines()):
        return False
    its_format = service.resolve_format(NotifyFormat.TEXT)
    as_sent: str = cast(Any, conversion).convert_between(NotifyFormat.TEXT, its_format, body)
    return len(as_sent.encode()) <= room and len(json.dumps(as_sent)) <= _MOST_BYTES_AS_JSON


if __name__ == "__main__":
    sys.exit(send(**json.loads(sys.stdin.buffer.read())))
