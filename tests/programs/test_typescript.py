"""The TypeScript example, built and run as the manual says."""

import shutil

from .tools import TYPESCRIPT, output_of

# The compiler fails on a line that is marked so and has no error.
MISTAKES = """
import type { Moot } from "./client.js";

export async function mistakes(me: Moot) {
  // @ts-expect-error
  await me.call("msg.sned", {});
  // @ts-expect-error
  await me.call("msg.send", { to: "api" });
  // @ts-expect-error
  await me.call("msg.send", { to: "api", body: 1 });
  // @ts-expect-error
  await me.call("msg.send", { to: "api", body: "x", queit: true });
  // @ts-expect-error
  return (await me.call("page.arm", {})).status === "lost";
}
"""


def test_it_answers_a_request_with_types_that_catch_mistakes(moot, node_modules):
    folder = shutil.copytree(TYPESCRIPT, moot.folder / "app", ignore=lambda *_: ["node_modules"])
    (folder / "node_modules").symlink_to(node_modules)
    (folder / "mistakes.ts").write_text(MISTAKES)
    lead, api = moot.session("lead").client(), moot.session("api")
    asked = lead.request("api", "Is the migration safe?")

    env = api.with_env(MOOT_URL=lead.status().url, npm_config_update_notifier="false").env
    output = output_of("npm", "start", "--silent", cwd=folder, env=env)
    assert output == "lead asks: Is the migration safe?\n"
    assert lead.wait_requests([asked.request_id]).outcomes[0].answer == "Yes"
    assert api("msg", "inbox").lines == []
