// Loaded first into a confined worker, to write down what it tries, allowed or not, and where from.
import childProcess from "node:child_process";
import dns from "node:dns";
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import net from "node:net";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

const log = fs.openSync(join(process.env.HOME, "attempts.jsonl"), "a");
const written = new Set();

function note(kind, value) {
	if (typeof value !== "string" || !value) return;
	const limit = Error.stackTraceLimit;
	Error.stackTraceLimit = 40;
	const frames = [...new Error().stack.matchAll(/[( ](?:file:\/\/)?(\/[^\s()]+:\d+):\d+\)?$/gm)].map((it) => it[1]);
	Error.stackTraceLimit = limit;
	const line = JSON.stringify([kind, value, frames.filter((it) => !/\/(attempts|denials)\.mjs:/.test(it))]);
	if (!written.has(line)) fs.writeSync(log, `${line}\n`);
	written.add(line);
}

function watch(owner, names, tell) {
	for (const name of names.split(" ").flatMap((each) => [each, `${each}Sync`])) {
		if (typeof owner[name] !== "function") continue;
		const apply = (target, self, given) => {
			tell(...given);
			return Reflect.apply(target, self, given);
		};
		owner[name] = new Proxy(owner[name], { apply });
	}
}

const file = (path) => (path instanceof URL ? fileURLToPath(path) : typeof path === "string" && resolve(path));
const writes = (flags) => (typeof flags === "number" ? flags & 3 : typeof flags === "string" && /[wa+]/.test(flags));

for (const owner of [fs, fs.promises]) {
	watch(owner, "readFile readdir opendir createReadStream watch copyFile cp", (path) => note("read", file(path)));
	watch(owner, "writeFile appendFile mkdir mkdtemp rm rmdir unlink rename chmod createWriteStream", (path) =>
		note("write", file(path)),
	);
	watch(owner, "rename copyFile cp symlink link", (_, path) => note("write", file(path)));
	watch(owner, "open", (path, flags) => note(writes(flags) ? "write" : "read", file(path)));
}
watch(childProcess, "spawn execFile", (program) => note("process", program));
watch(childProcess, "exec", (line) => note("process", line.trim().split(" ")[0]));
watch(childProcess, "fork", () => note("process", "node"));
for (const owner of [dns, dns.promises]) watch(owner, "lookup", (host) => note("network", host));
watch(net.Socket.prototype, "connect", (first, second) => {
	const options = Array.isArray(first) ? first[0] : first;
	const { host, port } = typeof options === "object" ? options : { host: second, port: first };
	if (!environment.HTTP_PROXY?.endsWith(`//${host}:${port}`)) note("network", host); // the proxy has its own record
});
syncBuiltinESMExports();

const environment = process.env;
process.env = new Proxy(environment, {
	get(target, name) {
		if (typeof name === "string" && /KEY|TOKEN|SECRET|PASSW|CREDENTIAL|COOKIE/i.test(name)) note("credentials", name);
		return target[name];
	},
	set: (target, name, value) => Reflect.set(target, name, value),
});
