"""What an alert says."""

from collections.abc import Sequence
from itertools import groupby

from attrs import evolve, frozen

from ...storage.addresses import readable
from ..base.text import one_line, reveal_invisible
from .needs import Need

_OF_A_KIND = 3
_BODY_CHARACTERS = 1500  # with the closing line, within the 2,000 that Discord takes
_SHOWS_ALL = "moot status"


@frozen
class Alert:
    """`body` is for a person, and may leave entries out. `needs_you` has them all."""

    title: str
    body: str
    needs_you: tuple[Need, ...]


TEST_ALERT = Alert("moot: a test", "Alerts from moot reach you here.", ())


def alert_of(needs: Sequence[Need], *, include_text: bool, origin: str) -> Alert:
    """`origin` is where the web app is, if anywhere. A link to it signs nobody in."""
    entries = tuple(
        evolve(
            need,
            text=need.text if include_text else "",
            link=origin and f"{origin}/#/overview/{need.id}",
        )
        for need in needs
    )
    counts = ", ".join(f"{len(alike):,} {alike[0].kind}" for alike in _by_kind(entries))
    return Alert(f"moot needs you: {counts}", _bodies(entries)[0], entries)


def bodies_of(alert: Alert) -> list[str]:
    """Returns the alert's body, and ever shorter ones for a service that takes less."""
    return _bodies(alert.needs_you) if alert.needs_you else [alert.body]


def _bodies(entries: Sequence[Need]) -> list[str]:
    """No body ends inside a command or a link, since half of one could name something else."""
    paragraphs: list[str] = []
    for need in (need for alike in _by_kind(entries) for need in alike[:_OF_A_KIND]):
        if len("\n\n".join([*paragraphs, _paragraph(need)])) <= _BODY_CHARACTERS:
            paragraphs.append(_paragraph(need))

    def closing(shown: int) -> list[str]:
        rest = len(entries) - shown
        return [f"And {rest:,} more: {_SHOWS_ALL}"] if rest else []

    bodies = ["\n\n".join(paragraphs[:n] + closing(n)) for n in range(len(paragraphs), 0, -1)]
    if paragraphs:
        headline = paragraphs[0].partition("\n")[0]
        bodies.append("\n".join([headline, *(closing(1) or [_SHOWS_ALL])]))
    return [*bodies, _SHOWS_ALL]


def _by_kind(entries: Sequence[Need]) -> list[list[Need]]:
    return [list(alike) for _, alike in groupby(entries, lambda need: need.kind)]


def _paragraph(need: Need) -> str:
    """Each part keeps to its own line, so that an agent's text cannot pass for an entry."""
    about = readable(f"{need.session}: {need.cause}".removeprefix(": "))
    lines = [f"{about} ({need.kind})", need.text and f"| {need.text}", need.command, need.link]
    return "\n".join(one_line(reveal_invisible(line), 400) for line in lines if line)
