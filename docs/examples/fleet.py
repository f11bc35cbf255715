"""A fleet of pydantic-ai agents on asyncio: a lead asks two colleagues, who sleep until then.

It needs `moot[asyncio]`, `pydantic-ai-slim` and a running daemon. The model is a fake, so it
needs no key. Put a real model's name in its place, and nothing else changes.
"""

import asyncio

from pydantic_ai import Agent, RunContext
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

from moot.actors import Handle
from moot.gateway import connect_asyncio

COLLEAGUES = {"reviewer": "You review patches.", "tester": "You test patches."}
PATCH = "+ one more line\n" * 700


async def fake_model(history: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    latest = history[-1].parts
    if answers := [str(part.content) for part in latest if isinstance(part, ToolReturnPart)]:
        return ModelResponse([TextPart("\n".join(answers))])
    prompt = str(getattr(latest[-1], "content", ""))
    if info.function_tools:
        calls = [ToolCallPart("ask", {"colleague": c, "question": prompt}) for c in COLLEAGUES]
        return ModelResponse(calls)
    return ModelResponse([TextPart(f"All {prompt.count('+')} new lines are fine.")])


MODEL = FunctionModel(fake_model)
lead = Agent(MODEL, deps_type=Handle, instructions=f"You lead {' and '.join(COLLEAGUES)}.")


@lead.tool
async def ask(context: RunContext[Handle], colleague: str, question: str) -> str:
    """Ask a colleague, and wait for the answer."""
    outcome = await context.deps.ask(colleague, question, timeout=600)
    why_not = outcome.notice.detail if outcome.notice else "There is no answer yet."
    return f"{colleague}: {outcome.answer or why_not}"


async def serve(me: Handle, instructions: str) -> None:
    """Mail is marked read only once it is answered, so a crash of this program loses none."""
    agent = Agent(MODEL, instructions=instructions)
    while (page := await me.arm()).status == "shown":
        for request in page.requests:
            question = await me.message(request.id) if request.id in page.cut else request
            await me.respond(request.request_id, (await agent.run(question.body)).output)
        await me.ack_page(page.receipt)


async def main() -> None:
    async with connect_asyncio() as moot, asyncio.TaskGroup() as tasks:

        async def session(name: str) -> Handle:
            return await moot.acting_as((await moot.register(name=name)).id)

        colleagues = [
            tasks.create_task(serve(await session(name), instructions))
            for name, instructions in COLLEAGUES.items()
        ]
        verdict = await lead.run(f"Can this be released?\n{PATCH}", deps=await session("lead"))
        print(verdict.output)
        for colleague in colleagues:
            colleague.cancel()


if __name__ == "__main__":
    asyncio.run(main())
