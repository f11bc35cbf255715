"""Names within projects: how one is stored, and how it is shown to someone in a project.

A name in the default project is stored as it is. Any other starts with its project and a control
character, which no name may have, so the two kinds cannot be confused.
"""

from typing import Annotated

from .addresses import ACROSS, INBOX, OPERATOR, ROOM, SEPARATOR, SYSTEM_TOPICS
from .addresses import DEFAULT as DEFAULT

# A viewer who may be in any project, and so is shown every name with its prefix.
ANY_PROJECT = "*"

# A result's fields of these types are shown from the caller's project.
Name = Annotated[str, "name"]
StreamName = Annotated[str, "stream"]
MarkedText = Annotated[str, "wording"]  # moot's own text, whose names are marked by `in_text`


def stored(project: str, name: str) -> str:
    """Return the form in which a name of this project is stored."""
    return project + SEPARATOR + name if project else name


def project_of(stored_name: str) -> str:
    return stored_name.rpartition(SEPARATOR)[0]


def local(stored_name: str) -> str:
    """Return a stored name without its project."""
    return stored_name.rpartition(SEPARATOR)[2]


def shown(stored_name: str, viewer: str) -> str:
    """Return the name as someone in the project `viewer` would type it."""
    return stored_name if stored_name == OPERATOR else _format_for(viewer, stored_name)


def in_text(stored_name: str) -> str:
    """Mark a name for use in a sentence, so that `readable` can format it for each reader.

    A stored name of the default project has no prefix, and would pass for an ordinary word.
    """
    needs_no_mark = SEPARATOR in stored_name or stored_name in ("", OPERATOR)
    return stored_name if needs_no_mark else stored(DEFAULT, stored_name)


def shown_stream(stream: str, viewer: str) -> str:
    """Like `shown`. Inboxes and the daemon's topics are the same from every project."""
    if stream.startswith((INBOX, SYSTEM_TOPICS)):
        return stream
    kind = ROOM if stream.startswith(ROOM) else ""
    return kind + _format_for(viewer, stream.removeprefix(kind))


def project_in_sql(column: str) -> str:
    """Return the SQL for the project of the stored name in a column."""
    return f"substr({column}, 1, max(instr({column}, char(31)) - 1, 0))"


def _format_for(viewer: str, stored_name: str) -> str:
    project, _, name = stored_name.rpartition(SEPARATOR)
    return name if project == viewer or not name else (project or DEFAULT) + ACROSS + name
