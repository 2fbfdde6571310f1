// Runs each case through Pi's own provider code, and prints the events and the message that it made.
import { readFileSync } from "node:fs";

const outcomes = [];
for (const { model, system, tools, messages, thinking } of JSON.parse(readFileSync(0, "utf8"))) {
  const { streamSimple } = await import(`${process.argv[2]}/@earendil-works/pi-ai/dist/api/${model.api}.js`);
  const context = { messages: [{ role: "system", content: system, toolsAdded: tools, timestamp: 0 }, ...messages] };
  const reasoning = thinking === "off" ? undefined : thinking;
  const stream = streamSimple(model, context, { apiKey: "file-key", sessionId: "s", reasoning });
  const events = [];
  for await (const { type, contentIndex, delta } of stream) events.push([type, contentIndex ?? null, delta ?? null]);
  outcomes.push({ events, message: await stream.result() });
}
console.log(JSON.stringify(outcomes));
