"""The one error that moot raises. Its `code` is the same slug in Python, JSON and the CLI."""

from .addresses import readable


class MootError(Exception):
    """A call was refused or failed. The text names the cause and the way out."""

    def __init__(self, code: str, message: str) -> None:
        self.code = code
        self.marked_message = message  # with its names still marked
        self.message = readable(message)
        super().__init__(code, self.message)

    def __str__(self) -> str:
        return self.message

    def seen_from(self, project: str) -> "MootError":
        """Return the error with its names as someone in that project would type them."""
        message = readable(self.marked_message, project)
        return self if message == self.message else MootError(self.code, message)


def missing_extra(feature: str, extra: str) -> MootError:
    advice = f"In moot's clone, run `pipx install --force '.[{extra}]'`, or the same with pip."
    return MootError("missing-extra", f"{feature} needs the extra moot[{extra}]. {advice}")


def error_json(error: MootError) -> dict[str, str]:
    return {"error": error.message, "code": error.code}


class StorageError(MootError):
    """A failure of the database itself, which fails the whole transaction."""


class StatementRefused(StorageError):
    """A working database's refusal of one write. The others may be retried without it."""


def outcome_unknown(cause: StorageError) -> StorageError:
    return StorageError("outcome-unknown", f"The write may or may not have been stored. {cause}")


# The numbers of JSON-RPC errors, by code.
STANDARD_NUMBERS = {
    "parse-error": -32700,
    "invalid-request": -32600,
    "unknown-method": -32601,
    "invalid": -32602,
    "internal": -32603,
}
REFUSED = -32000  # for any other code
