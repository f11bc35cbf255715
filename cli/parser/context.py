"""`Cli`, which gives a running command its arguments, its output and the daemon."""

import os
import time
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from functools import cached_property

from ...actors.base.fast_imports import TYPE_CHECKING, Any
from ...gateway.client.blocking import BlockingClient
from ...gateway.client.endpoint import Endpoint, NoDaemon, Unresponsive
from ...gateway.client.variables import in_an_agents_shell, shell_adapters
from ...storage.addresses import new_key
from ..output.printer import Json, Output, OutputIsGone
from .arguments import Args as Args

if TYPE_CHECKING:
    from ..hooks.bindings import Binding
    from ..hooks.mail_claims import MailClaims

_TOO_LONG = (
    "This may be too long for the agent to show whole, so its mail stays unread. "
    "msg inbox reads less at a time, msg show --part gives a message in parts, and msg ack marks."
)


def without_nones(params: Json) -> Json:
    return {name: value for name, value in params.items() if value is not None}


def _with_retry_key(params: Json) -> Json:
    return without_nones(params) | {"key": params.get("key") or new_key()}


class _Terminated(KeyboardInterrupt):
    """A signal that ends the command, raised so that the command can clean up first."""

    def __init__(self, number: int) -> None:
        self.number = number


def _raise_terminated(number: int, _frame: object) -> None:
    raise _Terminated(number)


class Cli:
    """The context of one running command."""

    def __init__(self, args: Args, out: Output) -> None:
        self.args = args
        self.out = out
        self.last_call_wrote = False
        self._client: BlockingClient | None = None
        self._started = time.monotonic()

    @cached_property
    def endpoint(self) -> Endpoint:
        """The daemon to call and the identity to call it with, from flags and environment."""
        acting_as, project = self.args.acting_as or "", self.args.project or ""
        if not in_an_agents_shell():
            return Endpoint.from_environment(acting_as, project)
        from ..hooks.shell_identity import endpoint_in_a_shell

        return endpoint_in_a_shell(acting_as, project, getattr(self.args, "file", None))

    def connect(self) -> BlockingClient:
        """Return the connection to the daemon, opening it on first use.

        Only the first connection may start a daemon. A reconnection waits for it to come back.
        """
        if self._client is None:
            client = BlockingClient(self.endpoint, timeout=self.time_left)
            try:
                client.open()
            except NoDaemon as error:
                if self.endpoint.url or isinstance(error, Unresponsive):
                    raise
                from ..daemon.starting import start_daemon_for_a_command

                start_daemon_for_a_command(self.endpoint, self.time_left)
            self._client = client
        return self._client

    @property
    def daemon_version(self) -> str | None:
        """The version from the handshake: None before connecting, empty if the daemon gave none."""
        return self._client.daemon_version if self._client else None

    def close(self) -> None:
        if self._client:
            self._client.disconnect()

    def call(self, method: str, **params: Any) -> Json:
        """Call a method of the daemon, leaving out the parameters that are None."""
        self.last_call_wrote = "key" in (given := without_nones(params))
        return self.connect().call(method, given)

    def write(self, method: str, **params: Any) -> Json:
        """Call a method that writes, with a key that makes it safe to repeat after a restart."""
        return self.call(method, **_with_retry_key(params))

    def write_and_identify(self, method: str, **params: Any) -> tuple[Json, Json]:
        """Return the results of a write and of `whoami`, in one round trip."""
        client, self.last_call_wrote = self.connect(), True
        who, result = client.call_together(("whoami", {}), (method, _with_retry_key(params)))
        return result, who

    def call_for_all(self, method: str, name: str, **params: Any) -> list[Json]:
        """Call a paged method until its end, and return all items of the result's list `name`."""
        return self.connect().call_for_all(method, name, params)

    @contextmanager
    def give_back_task_unless_shown(self) -> Generator[None]:
        """Give back the task that the block takes, if it is interrupted or cannot print it."""
        import signal
        import threading

        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGHUP):  # `timeout` and agents send these.
                if signal.getsignal(number) == signal.SIG_DFL:
                    signal.signal(number, _raise_terminated)
        try:
            yield
        except (KeyboardInterrupt, OutputIsGone) as error:
            self.last_call_wrote = False
            if self._client:
                self._client.abandon_last_call()
            if isinstance(error, _Terminated):
                signal.signal(error.number, signal.SIG_DFL)
                signal.raise_signal(error.number)
            raise

    def mark_shown(
        self, shown: Sequence[tuple[str, Json]], receipt: Sequence[Json], query: str = ""
    ) -> None:
        """Mark the printed mail read, or leave that to the hook that confirms the model got it.

        `shown` pairs each text with its mark, and `receipt` covers them all.
        """
        from ..hooks.mail_claims import mark_read

        self.limit_output_to_agent()
        if self.out.is_too_long:
            self.out.note(_TOO_LONG)
        if self.out.was_cut or self._is_run_by_a_subagent:
            return  # The session may not have seen all of the mail, so it stays unread.
        if claims := self.mail_claims:
            claims.await_confirmation(shown, receipt, script=self.shell_call_id, query=query)
        elif not self._may_be_abandoned:
            mark_read(lambda method, mark: self.write(method, **mark), [m for _, m in shown])

    def limit_output_to_agent(self) -> None:
        """Limit the output to what the agent passes on, unless its hooks report what it got."""
        if not (self.out.capacity or self.mail_claims):
            from ..output.agent_limits import capacity_of_this_shell

            self.out.capacity = capacity_of_this_shell()

    @cached_property
    def mail_claims(self) -> "MailClaims | None":
        """The tracker of what the model got, or None if no agent with hooks runs the command."""
        if self.endpoint.is_operator or not (bindings := self._bindings_nearby()):
            return None
        from ..hooks.mail_claims import MailClaims

        session_id = self.call("whoami")["sender_id"]
        for binding in bindings:
            if binding.session_id == session_id:
                claims = MailClaims(binding, lambda method, params: self.call(method, **params))
                if claims.has_an_agent:
                    return claims
        return None

    @property
    def in_turn(self) -> bool | None:
        """A wait's `in_turn` parameter. An agent's command listens only until its turn ends."""
        return True if self.mail_claims else None

    @property
    def shell_call_id(self) -> int:
        """An id for this call of the agent's shell tool, which has a process group of its own."""
        return os.getpgrp()

    def _bindings_nearby(self) -> list["Binding"]:
        """Return the hook bindings of the agents that may be running this command."""
        if not in_an_agents_shell():
            return []
        from ..hooks.shell_identity import bindings_nearby

        return bindings_nearby(self.endpoint.home)

    @property
    def _is_run_by_a_subagent(self) -> bool:
        """Whether a subagent of an agent without hooks runs this command as its parent.

        With no token, a subagent has a session and mail of its own.
        """
        is_a_subagent = any(adapter.is_subagents_command() for adapter in shell_adapters())
        return bool(is_a_subagent and self.endpoint.token and not self.mail_claims)

    @property
    def _may_be_abandoned(self) -> bool:
        """Whether the agent may have stopped collecting the output, judging by the time alone."""
        elapsed = time.monotonic() - self._started
        return any(elapsed > adapter.shell_timeout for adapter in shell_adapters())

    @property
    def time_left(self) -> float | None:
        """The seconds that remain of `--timeout`, or None if there is none."""
        timeout: float | None = getattr(self.args, "timeout", None)
        return None if timeout is None else max(0, self._started + timeout - time.monotonic())
