from ...storage.errors import MootError
from .shells import explain_sandbox


def refusal_by_codex(command: str, *, takes_a_file: bool) -> MootError:
    return explain_sandbox(MootError("sandboxed", ""), command, takes_a_file=takes_a_file)
