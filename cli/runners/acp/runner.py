"""The runner of an ACP agent. It is started for one run, and takes the session's later ones too.

It ends its agent after `keep_warm` without a run, when the session ends, or when a run fails.
After any other run it ends only what the turn has left behind. The agent's servers stay: those are
the processes that were there before the first prompt, and their children that have not detached.
"""

import os
import signal
import socket
import sys
from contextlib import suppress
from functools import partial
from operator import attrgetter

import trio

from ....actors.base.home import Home
from ....actors.base.session_logs import SessionLog
from ....actors.kernel.nurseries import first_of, open_background
from ....storage.addresses import STATUS_TOPIC
from ....storage.errors import MootError
from ...spawning.folder import Json, RunFolder
from ...spawning.process_trees import adopt_orphans, reap_orphans
from ...spawning.spec import RunSpec
from ...spawning.start_failures import failure_to_start, report_started
from .conversation import Conversation
from .daemon_connection import TAKEN, ControlSocket, call_daemon
from .turn import Transcript

_NO_SEQ_IS_HIGHER = 2**61
# Two runs must have these in common to share an agent's process.
_PROCESS_SETTINGS = attrgetter("command", "cwd", "inherited", "env")


class AcpRunner:
    """A runner that keeps one ACP agent warm across the runs of a session."""

    def __init__(self, spec: RunSpec, nursery: trio.Nursery) -> None:
        self._spec = spec
        self._home = Home(spec.home)
        self._nursery = nursery
        self._transcript = Transcript(SessionLog(self._home, spec.session_id), nursery)
        self._conversation = Conversation(self._transcript)

    async def serve(self, folder: RunFolder, lock: int, listener: socket.socket) -> None:
        """Carry out the first run and those that `listener` hands over, then end the agent."""
        run: tuple[RunFolder, int] | None = (folder, lock)
        adopt_orphans()
        self._nursery.start_soon(self._reap_orphans)
        try:
            while run and await self._carry_out(*run):
                run = await self._next_run(listener)
        finally:
            listener.close()
            await self._end_agent()

    async def _carry_out(self, folder: RunFolder, lock: int) -> bool:
        """Do one run, record its exit, and return whether the agent can take another."""
        bell = folder.open_bell()
        record: Json = {"code": 1, "cause": "it was stopped before its agent was done"}
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._stop_when_told, folder, bell, nursery.cancel_scope)
            record = await self._run(folder)
            if "cause" in record:
                self._transcript.line(f"moot: {record['cause']}")
            nursery.cancel_scope.cancel()
        agent, conversation = self._conversation.agent, self._conversation.id
        # After an error the agent may hold on to a stale login or connection.
        is_reusable = bool(
            agent and conversation and not agent.failure and record["code"] in (0, 143)
        )
        if agent and is_reusable:
            await trio.to_thread.run_sync(agent.processes.end_detached, self._spec.stop_grace)
        else:
            await self._end_agent()
        self._transcript.end_line()
        self._transcript.flush()
        record |= {"conversation": self._conversation.id_to_resume}
        await trio.to_thread.run_sync(folder.record_exit, record)
        os.close(bell)
        os.close(lock)
        return is_reusable

    async def _run(self, folder: RunFolder) -> Json:
        """Start the agent unless it is warm, prompt it, and return the exit record."""
        conversation, is_cold = self._conversation, not self._conversation.agent
        try:
            folder.record_beginning()
            if is_cold:
                await conversation.start(self._spec, os.path.basename(folder.path), self._nursery)
        except OSError as error:
            return failure_to_start(self._spec, error)
        assert conversation.agent
        folder.record_group(conversation.agent.group)
        if is_cold:
            if failure := await conversation.open(self._spec):
                return failure
            conversation.agent.processes.note_residents()
        return await conversation.prompt(self._spec)

    async def _reap_orphans(self) -> None:
        with trio.open_signal_receiver(signal.SIGCHLD) as exits:
            async for _ in exits:
                if agent := self._conversation.agent:
                    reap_orphans(agent.pid)

    async def _stop_when_told(self, folder: RunFolder, bell: int, run: trio.CancelScope) -> None:
        """Wait for the stop signal, ask the agent to cancel, and cancel `run` after the grace."""
        while not folder.take_signal("stop"):
            await trio.lowlevel.wait_readable(bell)
            os.read(bell, 4096)
        if self._conversation.cancel():
            await trio.sleep(self._spec.stop_grace)
            self._transcript.line("moot: the agent ignored the cancel, so it is ended")
        run.cancel()

    async def _next_run(self, listener: socket.socket) -> tuple[RunFolder, int] | None:
        """Wait for the next run's folder and lock. Return None if this runner should exit."""
        agent = self._conversation.agent
        assert agent

        async def is_run_offered() -> bool:
            await trio.lowlevel.wait_readable(listener)
            return await self._is_token_valid()

        with trio.move_on_after(self._spec.keep_warm):
            if await first_of([is_run_offered, agent.is_broken.wait, self._wait_for_session_end]):
                return self._accept_run(listener)
        return None

    async def _is_token_valid(self) -> bool:
        """Return False if the token has been revoked. The agent still has its first run's."""
        try:
            await call_daemon(self._home, "session.show", {}, reconnect_timeout=0)
        except MootError as error:
            return error.code != "unauthorized"
        return True

    def _accept_run(self, listener: socket.socket) -> tuple[RunFolder, int] | None:
        """Accept a run from the daemon, unless it needs a differently started agent."""
        with listener.accept()[0] as daemon:
            daemon.setblocking(True)
            path, locks, _, _ = socket.recv_fds(daemon, 8192, 1)
            if not locks:
                return None
            folder = RunFolder(os.fsdecode(path))
            spec = folder.read_spec()
            if not spec or _PROCESS_SETTINGS(spec) != _PROCESS_SETTINGS(self._spec):
                os.close(locks[0])
                return None
            with suppress(OSError):  # a daemon that has gone finds the run again by its lock
                daemon.sendall(TAKEN)
        self._spec = spec
        return folder, locks[0]

    async def _wait_for_session_end(self) -> None:
        """Wait for the session to end, with a barrier that only its end notice can release."""
        barrier = {"senders": [self._spec.session_id], "barrier": True}
        wait = barrier | {"topics": [STATUS_TOPIC], "after": {STATUS_TOPIC: _NO_SEQ_IS_HIGHER}}
        with suppress(MootError):  # it was deleted, or its daemon is gone for good
            await call_daemon(self._home, "msg.wait", wait, reconnect_timeout=self._spec.keep_warm)

    async def _end_agent(self) -> None:
        if agent := self._conversation.agent:
            await agent.end(self._spec.stop_grace)


async def _serve_until_sigterm(
    folder: RunFolder, lock: int, spec: RunSpec, listener: socket.socket
) -> None:
    with trio.open_signal_receiver(signal.SIGTERM) as signals:
        async with open_background() as nursery:
            serve = partial(AcpRunner(spec, nursery).serve, folder, lock, listener)
            await first_of([serve, signals.__anext__])


if __name__ == "__main__":
    folder, lock = RunFolder(sys.argv[1]), int(sys.argv[2])
    spec = folder.read_spec()
    assert spec
    os.set_inheritable(lock, False)
    with ControlSocket(Home(spec.home), spec.session_id).listening() as listener:
        report_started(spec)
        if not folder.has_begun:  # the earlier runner may have taken the run, and died
            trio.run(_serve_until_sigterm, folder, lock, spec, listener)
