"""A supervisor that embeds moot. Its agents are Trio tasks, which moot wakes, revives and stops."""

import tempfile
from collections import defaultdict

import trio

from moot.actors import Exit, Handle, Launch, Launcher, Page, SessionInfo, open_runtime
from moot.gateway import serve


class Agents(Launcher):
    def __init__(self) -> None:
        self.runs: defaultdict[str, trio.CancelScope] = defaultdict(trio.CancelScope)

    def manages(self, session: SessionInfo) -> bool:
        return session.name == "builder"

    async def start(self, launch: Launch) -> Exit:
        with self.runs[launch.run_id]:
            return await builder(launch.handle, launch.page)
        return Exit()  # moot knows why it stopped the run

    async def stop(self, launch: Launch) -> None:
        self.runs[launch.run_id].cancel()

    async def forget(self, launch: Launch) -> None:
        del self.runs[launch.run_id]


async def builder(me: Handle, page: Page) -> Exit:
    """One turn of the agent. A real one would hand the mail, or `page.text`, to a model."""
    mail = "\n".join(message.body for message in page.requests + page.messages)
    if "Build the docs" in mail:
        await me.send("operator", "Building the docs, which takes all night.")
        await trio.sleep_forever()
    if "Drop that" in mail:
        await me.send("operator", "Dropped it.")
    if "Release it" in mail and "disk is free" not in mail:
        return Exit(1, "the disk is full")
    if "disk is free" in mail:
        [request] = (await me.requests()).requests
        await me.respond(request.id, "Released.")
    return Exit()


async def main(home: str) -> None:
    async with open_runtime(home, launcher=Agents()) as moot, serve(moot):  # `serve` lets CLIs in
        reports = moot.subscribe("inbox:")
        await moot.new_session("builder")
        lead = await moot.acting_as((await moot.new_session("lead")).id)

        await lead.send("builder", "Build the docs.")
        print("woken:", (await anext(reports)).body)
        await moot.interrupt("builder", "Drop that.")
        print("interrupted:", (await anext(reports)).body)

        failure = await lead.ask("builder", "Release it.")
        print("crashed:", failure.notice and failure.notice.detail)
        await lead.send("builder", "The disk is free again.", revive=True)
        [success] = (await lead.wait_requests([failure.request_id])).outcomes
        print("revived:", success.answer)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        trio.run(main, scratch)
