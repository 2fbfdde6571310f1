// Setting the worker up, and serving the host's requests.
import { flushCompileCache, registerHooks } from "node:module";
import { delimiter, join } from "node:path";
import { format } from "node:util";
import { borrowModels } from "./borrowing.mjs";
import { answering, listen, send, waitToBegin, work } from "./channel.mjs";
import { introduce, relay } from "./descendants.mjs";
import { describe, hold } from "./holding.mjs";
import { writeToTerminal } from "./lending.mjs";
import { saveBytecode } from "./packs.mjs";
import { Resolutions } from "./resolving.mjs";
import { setup } from "./setup.mjs";
import { needsProcess, surroundings } from "./surroundings.mjs";
import { useTwins } from "./twins.mjs";

const CANCEL_MS = 1000; // the host ends a worker that takes half as long again
const IDLE_MS = 1000;

Object.assign(process.env, setup.env, { PATH: [...setup.path, process.env.PATH].join(delimiter) });
// Extensions start Pi by running this script again.
process.argv = [process.execPath, join(import.meta.dirname, "pi.mjs")];
process.execArgv = []; // which they hand on to threads and processes

/** @type {import("./holding.mjs").Parent} */
const parent = {
	state() {
		try {
			return liveHost().read("child_state");
		} catch {
			return { restricted: true, projectTrusted: false }; // there is no session yet
		}
	},
	ask: async (method, params, signal) => liveHost().ask(method, params, signal),
};
const resolutions = new Resolutions(join(setup.cache, "resolved"));
registerHooks({ resolve: resolutions.resolve }); // before any other, so that it stands in for Node's own search alone
let isRelaying = false;
hold(parent, setup.cache);
if (setup.grant) borrowModels(parent, setup.grant);
introduce(() => {
	if (!isRelaying) work.exit(() => relay(setup, parent));
	isRelaying = true;
	const { socket, cache, libraries, grant } = setup;
	return { socket, cache, libraries, grant, ...parent.state() };
});

if (setup.waits) waitToBegin(); // the host is still checking Pi's libraries
const { Instance } = await import("./instance.mjs");
const { run, stream } = await import("./calls.mjs");
if (setup.confined) {
	await import("./denials.mjs");
	useTwins(); // around those wrappers, which then see only the copies
}

/** @type {Map<number, InstanceType<typeof Instance>>} */
const instances = new Map();
/** @type {Map<number, AbortController>} */
const running = new Map();
const saving = setTimeout(() => running.size || saveCompiled(), IDLE_MS);

/** @param {import("./channel.mjs").Message} request */
async function serve({ op, id, extension, ...call }) {
	if (op === "ping") return send({ op: "result", id });
	if (op === "surroundings") return send({ op: "result", id, value: surroundings() });
	if (op === "save") return send({ op: "result", id, value: saveCompiled() });
	if (call.wasNeeded) needsProcess(); // so it loads unwatched, which is quicker
	const instance = instances.get(extension.id) ?? new Instance(extension, instances);
	const stop = new AbortController();
	running.set(id, stop);
	instance.learn(call.facts);
	try {
		const value = await work.run({ call: id, host: instance.host, signal: stop.signal }, async () => {
			if (op === "load") return instance.declare();
			if (op === "unload") return instance.unload();
			await instance.ready();
			if (op === "call") return run(instance, call, stop.signal);
			for await (const item of stream(instance, call, stop.signal)) send({ op: "item", id, value: item });
		});
		instance.redeclare();
		send({ op: "result", id, value });
	} catch (error) {
		send({ op: "error", id, error: describe(error), broken: op === "load" });
	} finally {
		running.delete(id);
	}
	saving.refresh();
}

/** A worker is killed, and so never exits, which is when Node would save what it has compiled. */
function saveCompiled() {
	flushCompileCache();
	saveBytecode();
	resolutions.save();
}

/** A child may outlast the session in which it was started, and then answers to the next. */
function liveHost() {
	const own = work.getStore()?.host;
	const host = own && instances.has(own.instance) ? own : [...instances.values()].at(-1)?.host;
	if (!host) throw new Error("there is no session to ask");
	return host;
}

function culprit() {
	return work.getStore()?.host ?? [...instances.values()].at(-1)?.host;
}

for (const name of /** @type {const} */ (["log", "info", "warn", "error", "debug"])) {
	console[name] = (...parts) => {
		const text = format(...parts);
		if (!writeToTerminal(`${text}\n`)) culprit()?.tell("print", { text });
	};
}
process.on("uncaughtException", (error) => culprit()?.report("the background", describe(error)));

listen((message) => {
	if (message.op === "answer") return answering(message);
	if (message.op !== "cancel") return void serve(message);
	running.get(message.id)?.abort();
	setTimeout(() => running.has(message.id) && send({ op: "error", id: message.id, error: "cancelled" }), CANCEL_MS);
});
