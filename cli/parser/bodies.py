"""Reading a message's body from an argument, a file or standard input."""

import os

from ...actors.base.limits import BODY_BYTES, too_large
from ...storage.errors import MootError
from .arguments import Args, Argument, arg, optional

_BOM_BYTES = 3


def body_arguments(name: str = "body") -> tuple[Argument, Argument]:
    return (
        optional(name, "the text (after -- if it starts with a dash), or else --file or stdin"),
        arg("-f", "--file", metavar="PATH", help="take the text from a UTF-8 file"),
    )


def read_body(args: Args, name: str = "body", *, required: bool = True) -> str:
    """Return the text of the argument `name`, or else of `--file` or a pipe."""
    given: str | None = getattr(args, name)
    if given is not None and args.file is not None:
        raise MootError("invalid", "Give the text as an argument or with --file, not both.")
    if given is not None:
        return _decode(os.fsencode(given), "The argument")
    if args.file is not None and args.file != "-":
        return _read(args.file, args.file)
    if args.file or not (os.isatty(0) or (not required and _stdin_is_the_prompt())):
        return _read(0, "Standard input")
    if required:
        raise MootError("invalid", "The body is empty. Give it as an argument, --file or a pipe.")
    return ""


def _stdin_is_the_prompt() -> bool:
    """Return whether stdin is the prompt file of the current run, which is not a body."""
    try:
        return os.path.samestat(os.fstat(0), os.stat(os.environ.get("MOOT_PROMPT_FILE", "")))
    except OSError:
        return False


def _read(source: str | int, label: str) -> str:
    """Return the UTF-8 text of a path or descriptor, within the size limit of a body."""
    try:
        with open(source, "rb", closefd=source != 0) as file:
            data = file.read(BODY_BYTES + _BOM_BYTES + 1)
    except OSError as error:
        raise MootError("invalid", f"Cannot read {label}: {error.strerror}.") from None
    if len(data) > BODY_BYTES + _BOM_BYTES:
        raise too_large(label, BODY_BYTES)
    return _decode(data, label)


def _decode(data: bytes, label: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        where = f"byte {error.start}: {error.reason}"
        raise MootError("invalid", f"{label} is not UTF-8 ({where}). Save it as UTF-8.") from None
