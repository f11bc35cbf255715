"""A queue's workers as coroutines, for tests on the virtual clock."""

import trio

from tests.support.virtual import Agents


class Workers(Agents):
    """Has `work(handle, task, try_number)` do the run of each queue's worker."""

    def __init__(self):
        super().__init__()
        self.work = echo
        self.tried = []
        self.running = self.most_at_once = 0

    def manages(self, session):
        if session.mode == "headless":
            self.scripts.setdefault(session.name, self._run)
        return super().manages(session)

    async def _run(self, handle, launch):
        requests = (await handle.requests()).requests
        [task] = [r for r in requests if r.target_id == launch.session.id]
        self.tried.append(task.excerpt)
        self.running += 1
        self.most_at_once = max(self.most_at_once, self.running)
        try:
            return await self.work(handle, task, self.tried.count(task.excerpt))
        finally:
            self.running -= 1


async def echo(handle, task, number):
    await trio.sleep(1)
    await handle.respond(task.id, task.excerpt.upper())
