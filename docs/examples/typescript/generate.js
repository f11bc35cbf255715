// Writes methods.d.ts from what the daemon at MOOT_URL says of itself.
import { writeFileSync } from "node:fs";
import { compile } from "json-schema-to-typescript";

const response = await fetch(process.env.MOOT_URL.replace(/^ws/, "http"), {
  method: "POST",
  headers: { Authorization: `Bearer ${process.env.MOOT_TOKEN}` },
  body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "rpc.discover" }),
});
const { result, error } = await response.json();
if (!result) throw new Error(error.message ?? error);

const object = (members) => ({
  type: "object",
  properties: Object.fromEntries(members.map(({ name, schema }) => [name, schema])),
  required: members.filter(({ required = true }) => required).map(({ name }) => name),
});
const methods = result.methods.map((method) => ({
  name: method.name,
  schema: {
    description: method.description,
    ...object([{ name: "params", schema: object(method.params) }, method.result]),
  },
}));
const schema = { ...object(methods), components: result.components };
writeFileSync("methods.d.ts", await compile(schema, "Methods", { additionalProperties: false }));
