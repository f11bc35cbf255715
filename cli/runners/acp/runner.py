"""The host of an agent that stays warm. It is started for one run, and takes the later ones too.

It ends its agent after `keep_warm` without a run, when the session ends, or when a run fails.
"""

import os
import signal
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

from ....actors.base.home import Home
from ....actors.base.session_logs import SessionLog
from ....storage.addresses import STATUS_TOPIC
from ....storage.errors import MootError
from ...runs.folder import Json, RunFolder
from ...runs.process_groups import group_record
from ...runs.spec import RunSpec
from ...runs.start_failures import failure_to_start, report_started
from .conversation import Conversation
from .daemon_connection import TAKEN, ControlSocket, call_daemon
from .transcript import Transcript

_NO_SEQ_IS_HIGHER = 2**61


class AcpRunner:
    def __init__(self, spec: RunSpec, nursery: trio.Nursery) -> None:
        self._spec = spec
        self._home = Home(spec.home)
        self._nursery = nursery
        self._transcript = Transcript(SessionLog(self._home, spec.session_id), nursery)
        self._conversation = Conversation(self._transcript)

    async def serve(self, folder: RunFolder, lock: int, door: socket.socket) -> None:
        run: tuple[RunFolder, int] | None = (folder, lock)
        try:
            while run and await self._carry_out(*run):
                run = await self._next_run(door)
        finally:
            door.close()
            await self._end_the_agent()

    async def _carry_out(self, folder: RunFolder, lock: int) -> bool:
        """Says whether the agent is fit for another run."""
        bell = folder.open_bell()
        record: Json = {"code": 1, "cause": "it was stopped before its agent was done"}
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._stop_when_told, folder, bell, nursery.cancel_scope)
            record = await self._run(folder)
            nursery.cancel_scope.cancel()
        agent, conversation = self._conversation.agent, self._conversation.id
        # After an error the agent may hold on to a stale login or connection.
        is_fit = bool(agent and conversation and not agent.failure and record["code"] in (0, 143))
        if not is_fit:
            await self._end_the_agent()
        self._transcript.end_line()
        self._transcript.flush()
        record |= {"conversation": self._conversation.id_to_resume}
        await trio.to_thread.run_sync(folder.record_exit, record)
        os.close(bell)
        os.close(lock)
        return is_fit

    async def _run(self, folder: RunFolder) -> Json:
        conversation, is_cold = self._conversation, not self._conversation.agent
        try:
            folder.record_beginning()
            if is_cold:
                await conversation.start(self._spec, self._nursery)
        except OSError as error:
            return self._logged(failure_to_start(self._spec, error))
        assert conversation.agent
        folder.record_group(group_record(conversation.agent.pid))
        failure = await conversation.open(self._spec) if is_cold else None
        return self._logged(failure or await conversation.prompt(self._spec))

    def _logged(self, record: Json) -> Json:
        if "cause" in record:
            self._transcript.line(f"moot: {record['cause']}")
        return record

    async def _stop_when_told(self, folder: RunFolder, bell: int, run: trio.CancelScope) -> None:
        while not folder.take_signal("stop"):
            await trio.lowlevel.wait_readable(bell)
            os.read(bell, 4096)
        if self._conversation.is_prompted:
            self._conversation.cancel()
            await trio.sleep(self._spec.stop_grace)
            self._transcript.line("moot: the agent ignored the cancel, so it is ended")
        run.cancel()

    async def _next_run(self, door: socket.socket) -> tuple[RunFolder, int] | None:
        agent = self._conversation.agent
        assert agent
        async with trio.open_nursery() as nursery:
            nursery.cancel_scope.relative_deadline = self._spec.keep_warm
            for ends_the_wait in (agent.is_broken.wait, self._until_the_session_ends):
                nursery.start_soon(_cancel_after, ends_the_wait, nursery.cancel_scope)
            await trio.lowlevel.wait_readable(door)
            has_its_token = await self._has_its_token()
            nursery.cancel_scope.cancel()
            return self._take_the_run(door) if has_its_token else None
        return None

    async def _has_its_token(self) -> bool:
        """The agent keeps that of its first run, which may have been voided since."""
        try:
            await call_daemon(self._home, "session.show", {}, reconnect_timeout=0)
        except MootError as error:
            return error.code != "unauthorized"
        return True

    def _take_the_run(self, door: socket.socket) -> tuple[RunFolder, int] | None:
        with door.accept()[0] as daemon:
            daemon.setblocking(True)
            path, locks, _, _ = socket.recv_fds(daemon, 8192, 1)
            if not locks:
                return None
            folder = RunFolder(os.fsdecode(path))
            spec = folder.read_spec()
            if not spec or _process_settings(spec) != _process_settings(self._spec):
                os.close(locks[0])
                return None
            with suppress(OSError):  # a daemon that has gone finds the run again by its lock
                daemon.sendall(TAKEN)
        self._spec = spec
        return folder, locks[0]

    async def _until_the_session_ends(self) -> None:
        """A barrier ends with a notice when one of its senders ends, and none posts there."""
        barrier = {"senders": [self._spec.session_id], "barrier": True}
        wait = barrier | {"topics": [STATUS_TOPIC], "after": {STATUS_TOPIC: _NO_SEQ_IS_HIGHER}}
        with suppress(MootError):  # it was deleted, or its daemon is gone for good
            await call_daemon(self._home, "msg.wait", wait, reconnect_timeout=self._spec.keep_warm)

    async def _end_the_agent(self) -> None:
        if agent := self._conversation.agent:
            await agent.end(self._spec.stop_grace)


def _process_settings(spec: RunSpec) -> object:
    """Return what two runs must have in common to share an agent's process."""
    return spec.command, spec.cwd, spec.inherited, spec.env


async def _cancel_after(wait: Callable[[], Awaitable[object]], scope: trio.CancelScope) -> None:
    await wait()
    scope.cancel()


async def _host(folder: RunFolder, lock: int, spec: RunSpec, door: socket.socket) -> None:
    with trio.open_signal_receiver(signal.SIGTERM) as signals:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_cancel_after, signals.__anext__, nursery.cancel_scope)
            await AcpRunner(spec, nursery).serve(folder, lock, door)
            nursery.cancel_scope.cancel()


def main() -> None:
    folder, lock = RunFolder(sys.argv[1]), int(sys.argv[2])
    spec = folder.read_spec()
    assert spec
    os.set_inheritable(lock, False)
    home = Home(spec.home)
    doorway = ControlSocket(home, spec.session_id)
    with doorway.keeping() as door:
        report_started(home)
        if not folder.has_begun:  # the earlier host may have taken the run, and died
            trio.run(_host, folder, lock, spec, door)


if __name__ == "__main__":
    main()
