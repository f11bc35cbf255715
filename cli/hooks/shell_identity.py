"""Which session a command in an agent's shell acts as, even if it was given no token."""

import os
from contextlib import suppress

from ...actors.adapters import full_adapter
from ...actors.base.home import Home
from ...gateway.client.endpoint import Endpoint
from ...gateway.client.variables import shell_adapters
from ...storage.errors import MootError
from .bindings import Binding, is_conversation_id


def endpoint_in_a_shell(acting_as: str, project: str, file: str | None) -> Endpoint:
    """Return a command's endpoint. Restrict `--as` and `--file`, as agents may pass any flag."""
    endpoint = as_its_agent(Endpoint.from_environment(project=project))
    if endpoint.is_operator:
        return Endpoint.from_environment(acting_as, project)
    if file and file != "-":
        _check_file_access(file, endpoint.home.path)
    if acting_as and not endpoint.token:
        raise MootError("forbidden", "An agent acts as itself. Use --as in a shell of your own.")
    return endpoint.acting_as(acting_as) if acting_as else endpoint


def as_its_agent(endpoint: Endpoint) -> Endpoint:
    """Return an endpoint for the hand-started agent above this process, or else the same one."""
    if not (endpoint.is_operator or endpoint.has_named_token):
        return endpoint
    if binding := _binding_above(endpoint.home):
        return binding.applied_to(endpoint)
    for adapter in shell_adapters():
        if session_id := adapter.session_without_hooks():
            return endpoint.with_query({"session_id": session_id, "session_name": adapter.name})
    return endpoint


def bindings_nearby(home: Home) -> list[Binding]:
    """Return the bindings that may be that of the session for which this command acts."""
    found = [binding for id in _named_conversations() if (binding := Binding.read(home, id))]
    # A subagent, or an agent in an agent's shell, names a conversation of its own.
    is_named = found and all(adapter.shell_names_conversation for adapter in shell_adapters())
    return found if is_named else Binding.all(home)


def explain_sandbox(error: MootError, command: str, *, takes_a_file: bool) -> MootError:
    """Add the agent's advice to the `sandboxed` error of a command such as `moot msg send`."""
    from .allowed_commands import MESSAGING_COMMANDS

    is_allowed = any(f"{command} ".startswith(f"{allowed} ") for allowed in MESSAGING_COMMANDS)
    for adapter in (full_adapter(each.name) for each in shell_adapters()):
        advice = adapter.explain_sandbox(command, is_allowed=is_allowed, takes_a_file=takes_a_file)
        if advice:
            return MootError(error.code, advice)
    return error


def _check_file_access(path: str, home: str) -> None:
    """Refuse a file that the agent could not read without asking for permission."""
    import tempfile
    from pathlib import Path

    def is_in(folder: str) -> bool:
        # Names are not compared, since a file system may ignore their case or accents' encoding.
        for above in Path(os.path.realpath(path)).parents:
            with suppress(OSError):
                if above.samefile(folder):
                    return True
        return False

    if is_in(home) or not any(map(is_in, (".", "/tmp", tempfile.gettempdir()))):
        raise MootError(
            "forbidden",
            "In an agent's shell, --file reads only from the current folder and the temporary "
            "one, and never from MOOT_HOME. Copy the file here, or pipe it in.",
        )


def _named_conversations() -> list[str]:
    """Return the conversation ids that agents have put in this process's environment."""
    adapters = (adapter for adapter in shell_adapters() if adapter.shell_names_conversation)
    return list(filter(is_conversation_id, (os.environ[each.shell_variable] for each in adapters)))


def _binding_above(home: Home) -> Binding | None:
    """Return the binding of the nearest agent above this process, if that is certain."""
    conversations = _named_conversations()
    has_one_agent = len(conversations) == len(shell_adapters()) == 1
    if has_one_agent and (binding := Binding.read(home, conversations[0])):
        return binding
    if not (bindings := Binding.all(home)):
        return None
    from .processes import nearest_above

    found = nearest_above(bindings)
    named = [binding for binding in found if binding.conversation in conversations]
    # A shared process may be serving another conversation too, which has no hooks.
    is_certain = len(found) == 1 and not (found[0].adapter.shares_its_process and conversations)
    return next(iter(named or (found if is_certain else [])), None)
