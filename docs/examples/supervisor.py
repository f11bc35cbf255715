"""A supervisor that embeds moot. Its agents are Trio tasks, which moot wakes, revives and stops."""

import tempfile
from collections import defaultdict

import trio

from moot.actors import Exit, Launch, Launcher, Runtime, SessionInfo, open_runtime
from moot.gateway import serve


class Agents(Launcher):
    runtime: Runtime

    def __init__(self) -> None:
        self.runs: defaultdict[str, trio.CancelScope] = defaultdict(trio.CancelScope)

    def manages(self, session: SessionInfo) -> bool:
        return session.name == "builder"

    async def start(self, launch: Launch) -> Exit:
        with self.runs[launch.run_id]:
            return await self.take_turn(launch)
        return Exit(cause="it was stopped")

    async def stop(self, launch: Launch) -> None:
        self.runs[launch.run_id].cancel()

    async def take_turn(self, launch: Launch) -> Exit:
        """A real supervisor hands `launch.prompt`, the session's Page, to a model here."""
        me = await self.runtime.acting_as(launch.session.id)
        if "Build the docs" in launch.prompt:
            await me.send("operator", "Building the docs, which takes all night.")
            await trio.sleep_forever()
        if "Release it" in launch.prompt and "disk is free" not in launch.prompt:
            return Exit(1, "the disk is full")
        for request in (await me.requests()).requests:
            await me.respond(request.id, "Released.")
        await me.send("operator", f"Run {launch.session.runs} is done.")
        return Exit()


async def play(moot: Runtime) -> None:
    reports = moot.subscribe("inbox:")
    await moot.new_session("builder")
    lead = await moot.acting_as((await moot.new_session("lead")).id)

    await lead.send("builder", "Build the docs.")
    print("woken:", (await anext(reports)).body)
    await moot.interrupt("builder", "Drop that.")
    print("interrupted:", (await anext(reports)).body)

    asked = await lead.request("builder", "Release it.")
    [failure] = (await lead.wait_requests([asked.request_id])).outcomes
    print("crashed:", failure.notice and failure.notice.detail)
    await lead.send("builder", "The disk is free again.", revive=True)
    [success] = (await lead.wait_requests([asked.request_id])).outcomes
    print("revived:", success.answer)


async def main(home: str) -> None:
    agents = Agents()
    async with open_runtime(home, launcher=agents) as agents.runtime, serve(agents.runtime):
        await play(agents.runtime)  # while it plays, `serve` lets the agents' CLIs in


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        trio.run(main, scratch)
