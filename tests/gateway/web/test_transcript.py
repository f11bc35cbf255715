"""A run's output is shown as steps, which the daemon reads from each agent's events."""

import json

from playwright.sync_api import expect

from tests.support.waiting import eventually

# The last line is written in two parts.
LINES = [
    {"type": "system"},
    {"type": "assistant", "message": {"content": [{"type": "text", "text": "Hello"}]}},
    {"type": "item.started", "item": {"command": "ls"}},
    {"type": "item.completed", "item": {"type": "command_execution", "aggregated_output": "a"}},
    {"type": "message", "role": "assistant", "content": "Two "},
    {"type": "message", "role": "assistant", "content": "pieces"},
    {"type": "assistant"},
    {"type": "unknown"},
    {"type": "result", "error": {"message": "No quota"}},
]


def test_any_agents_events_become_steps_even_if_a_line_comes_in_parts(moot, operator, app):
    text, printed = "\n".join(map(json.dumps, LINES)), moot.folder / "printed"
    printed.write_text(text[:-10])
    command = [moot.script("wrapper", f"exec tail -n +1 -f {printed}")]
    id = operator.new_session("wrapped", command=command, prompt="Go").id
    eventually(lambda: operator.logs("wrapped").text)
    app.open("Overview")
    app.page.goto(f"{app.page.url}#/sessions/{id}?tab=output")
    expect(app.page.locator(".step.plain")).to_contain_text('{"type": "result"')
    with printed.open("a") as file:
        file.write(f"{text[-10:]}\n")
    steps = app.page.locator(".step")
    plain = '{"type": "assistant"} {"type": "unknown"}'
    expect(steps).to_have_text(["Hello", "ls", "a", "Two pieces", plain, "No quota"])
    kinds = ["said", "used", "got", "streamed", "plain", "failed"]
    expect(steps).to_have_class([f"step {kind}" for kind in kinds])
    app.page.get_by_text("Show the raw output").click()
    expect(steps).to_have_text([text])
