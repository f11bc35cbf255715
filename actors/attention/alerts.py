"""What an alert says."""

from collections.abc import Sequence
from itertools import groupby

from attrs import evolve, frozen

from ...storage.addresses import readable
from ..base.text import one_line, revealed
from .needs import Need

_OF_A_KIND = 3
_BODY_CHARACTERS = 1500  # with the closing line, within the 2,000 that Discord takes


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
    kinds = [list(alike) for _, alike in groupby(entries, lambda need: need.kind)]
    paragraphs: list[str] = []
    for need in (need for alike in kinds for need in alike[:_OF_A_KIND]):
        if len("\n\n".join([*paragraphs, _paragraph(need)])) <= _BODY_CHARACTERS:
            paragraphs.append(_paragraph(need))
    if rest := len(entries) - len(paragraphs):
        paragraphs.append(f"And {rest:,} more: moot status")
    counts = ", ".join(f"{len(alike):,} {alike[0].kind}" for alike in kinds)
    return Alert(f"moot needs you: {counts}", "\n\n".join(paragraphs), entries)


def _paragraph(need: Need) -> str:
    """Each part keeps to its own line, so that an agent's text cannot pass for an entry."""
    about = readable(f"{need.session}: {need.cause}".removeprefix(": "))
    lines = [f"{about} ({need.kind})", need.text and f"| {need.text}", need.command, need.link]
    return "\n".join(one_line(revealed(line), 400) for line in lines if line)
