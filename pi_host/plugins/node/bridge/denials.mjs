// Telling the host what a confined extension is about to try. This only explains: the system enforces.
import childProcess from "node:child_process";
import dns from "node:dns";
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import net from "node:net";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { send } from "./channel.mjs";

const MAX_TOLD = 10_000;
const READS = ["readFile", "readdir", "opendir", "createReadStream"];
const WRITES = ["writeFile", "appendFile", "mkdir", "rm", "unlink", "rename", "createWriteStream"];
const PROGRAMS = ["spawn", "exec", "execFile", "fork"];
/** @type {Map<string, number>} */
const told = new Map();
const { now } = Date; // as it is before anything has wrapped it

/** @param {object} owner @param {string[]} names @param {string} kind @param {(...given: any[]) => unknown} subject */
function watch(owner, names, kind, subject) {
	for (const name of names.flatMap((each) => [each, `${each}Sync`])) {
		const original = Reflect.get(owner, name);
		if (typeof original !== "function") continue;
		/** @type {ProxyHandler<Function>} */
		const handler = {
			apply(target, self, given) {
				const what = subject(...given);
				// Again after a while, so that a later call that fails for it can say why.
				if (typeof what === "string" && told.size < MAX_TOLD && now() - (told.get(kind + what) ?? 0) > 100) {
					told.set(kind + what, now());
					send({ op: "denied", denial: [kind, what] });
				}
				return Reflect.apply(target, self, given);
			},
		};
		Reflect.set(owner, name, new Proxy(original, handler));
	}
}

/** @param {unknown} path */
const file = (path) => (path instanceof URL ? fileURLToPath(path) : typeof path === "string" && resolve(path));
/** @param {unknown} host @param {unknown} [port] */
const direct = (host, port) => !process.env.HTTP_PROXY?.endsWith(`//${host}:${port}`) && host;

for (const owner of [fs, fs.promises]) {
	watch(owner, READS, "read", file);
	watch(owner, WRITES, "write", file);
}
watch(childProcess, PROGRAMS, "process", (command) => String(command).split(" ")[0]);
watch(dns.promises, ["lookup"], "network", (host) => host);
watch(net.Socket.prototype, ["connect"], "network", (first, host) => {
	const options = Array.isArray(first) ? first[0] : first;
	return typeof options === "object" ? direct(options?.host, options?.port) : direct(host, first);
});
syncBuiltinESMExports();
