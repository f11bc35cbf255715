"""A command in an agent's shell is that agent's, though nobody gave it a token."""

import os

from ...gateway.client.endpoint import Endpoint
from ...storage.errors import MootError
from ..runs.environment import AGENT_VARIABLES, CONVERSATION_VARIABLES
from .bindings import Binding, is_conversation_id


def endpoint_in_a_shell(acting_as: str, project: str, file: str | None) -> Endpoint:
    """An agent may give an allowed command any flags, so here two of them are held back."""
    endpoint = as_its_agent(Endpoint.from_environment(project=project))
    if endpoint.is_operator:
        return Endpoint.from_environment(acting_as, project)
    if file and file != "-":
        _check_file(file, endpoint.home.path)
    if acting_as and not endpoint.token:
        raise MootError("forbidden", "An agent acts as itself. Use --as in a shell of your own.")
    return endpoint.acting_as(acting_as) if acting_as else endpoint


def as_its_agent(endpoint: Endpoint) -> Endpoint:
    """In place of the operator, the hand-started agent that this process works for, if any."""
    if not (endpoint.is_operator or endpoint.has_a_named_token):
        return endpoint
    named = [os.environ.get(name) for name in CONVERSATION_VARIABLES]
    if binding := _binding_above(endpoint, [id for id in named if id and is_conversation_id(id)]):
        return binding.applied_to(endpoint)
    if thread := os.environ.get("CODEX_THREAD_ID"):
        # Its rule lets commands out of the sandbox even where it skips our hooks as untrusted.
        query = {"session_id": thread, "session_name": "codex"}
        return endpoint.with_query(query)
    return endpoint


def _check_file(path: str, home: str) -> None:
    """An allowed command must not read for an agent what it would have to ask for itself."""
    import tempfile
    from pathlib import Path

    def is_in(folder: str) -> bool:
        # Names are not compared, since a file system may ignore their case or accents' encoding.
        return any(_is_same(above, folder) for above in Path(os.path.realpath(path)).parents)

    if is_in(home) or not any(map(is_in, (".", "/tmp", tempfile.gettempdir()))):
        raise MootError(
            "forbidden",
            "In an agent's shell, --file reads only from the current folder and the temporary "
            "one, and never from MOOT_HOME. Copy the file here, or pipe it in.",
        )


def _is_same(one: os.PathLike[str], other: str) -> bool:
    try:
        return os.path.samefile(one, other)
    except OSError:
        return False


def _binding_above(endpoint: Endpoint, conversations: list[str]) -> Binding | None:
    if len(conversations) == len(AGENT_VARIABLES & os.environ.keys()) == 1 and (
        binding := Binding.read(endpoint.home, conversations[0])
    ):
        return binding
    if not (bindings := Binding.all(endpoint.home)):
        return None
    from .processes import nearest_above

    found = nearest_above(bindings)
    named = [binding for binding in found if binding.conversation in conversations]
    # Codex's one process may be serving another window too, which has no hooks.
    is_certain = len(found) == 1 and not (found[0].agent == "codex" and conversations)
    return next(iter(named or (found if is_certain else [])), None)
