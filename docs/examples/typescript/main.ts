// An agent that answers what it is asked, and then exits. MOOT_TOKEN is its session's.
import { randomUUID } from "node:crypto";
import { Moot } from "./client.js";

const me = await Moot.connect(process.env.MOOT_URL!, process.env.MOOT_TOKEN!);
const page = await me.call("page.arm", { timeout: 60 });
for (const { sender_name, body, request_id } of page.requests) {
  console.log(`${sender_name} asks: ${body}`);
  await me.call("msg.respond", { request_id: request_id!, body: "Yes", key: randomUUID() });
}
await me.call("page.ack", { receipt: page.receipt });
me.close();
