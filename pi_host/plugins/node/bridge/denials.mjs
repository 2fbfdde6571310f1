// Telling the host what a confined extension is about to try. This only explains: the system enforces.
import childProcess from "node:child_process";
import dns from "node:dns";
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import net from "node:net";
import { dirname, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { Host, send, work } from "./channel.mjs";
import { setup } from "./setup.mjs";
import { around, writes } from "./wrapping.mjs";

const MAX_TOLD = 10_000;
const LOOKS = ["exists", "access", "stat", "lstat", "realpath", "readlink", "watch"];
const READS = ["readFile", "readdir", "opendir", "createReadStream", "copyFile", "cp"];
const WRITES = "writeFile appendFile rm rmdir unlink rename truncate chmod utimes mkdtemp createWriteStream".split(" ");
const WRITES_SECOND = ["copyFile", "cp", "rename", "link"];
const PROGRAMS = ["spawn", "exec", "execFile", "fork"];
const SECRET = /KEY|TOKEN|SECRET|PASSW|CREDENTIAL|_PAT$/;
const OWN_CODE = [setup.root, setup.libraries, setup.compiled, setup.cache].flatMap((each) => (each ? `${each}/` : []));
/** @type {Map<string, number>} */
const told = new Map();
const { now } = Date; // as it is before anything has wrapped it
const { existsSync } = fs;
let isConnecting = false;

/** @param {string} kind @param {unknown} what */
function tell(kind, what) {
	if (typeof what !== "string") return;
	// Again for each call, and after a while, so that whichever call fails for it can say why.
	const key = `${work.getStore()?.call} ${kind} ${what}`;
	if (now() - (told.get(key) ?? 0) <= 100) return;
	if (told.size >= MAX_TOLD) told.clear();
	told.set(key, now());
	send({ op: "denied", denial: [kind, what] });
}

/** @param {object} owner @param {string[]} names @param {(...given: any[]) => unknown} note */
function watch(owner, names, note) {
	for (const name of names.flatMap((each) => [each, `${each}Sync`])) {
		around(owner, name, (call, given) => {
			note(...given);
			return call();
		});
	}
}

/** @param {unknown} path */
function file(path) {
	if (path instanceof URL) return path.protocol === "file:" && fileURLToPath(path);
	return typeof path === "string" && resolve(path);
}

/** A search for a module looks in hundreds of places, and in none of the user's. @param {unknown} path */
function look(path) {
	const name = file(path);
	if (name && !name.includes("/node_modules") && !name.startsWith(setup.cache)) tell("look", name);
}

/** It can always read its own code, and a start reads hundreds of those files. @param {unknown} path */
function read(path) {
	const name = file(path);
	if (name && !OWN_CODE.some((folder) => name.startsWith(folder))) tell("read", name);
}

/** Under some sandboxes a look succeeds where a read would not. So only one that fails is told, where that can be seen.
 * @param {() => any} call @param {any[]} given */
function looking(call, [path]) {
	let found;
	try {
		found = call();
		if (!(found instanceof Promise)) return found;
		return found.catch((error) => {
			look(path);
			throw error;
		});
	} finally {
		if (!found) look(path);
	}
}

/** It writes in the link's folder, and not where the link leads. @param {string | false} name */
function linking(name) {
	if (name) tell("write", dirname(name));
}

/** @param {string | false} name */
function making(name) {
	tell("make", name);
	if (name && !existsSync(name)) tell("add", name);
}

/** @param {any} first @param {unknown} second */
function noteConnection(first, second) {
	const options = Array.isArray(first) ? first[0] : first;
	const [host, port] = typeof options === "object" ? [options?.host, options?.port] : [second, first];
	const address = host === "localhost" ? "127.0.0.1" : host;
	if (!process.env.HTTP_PROXY?.endsWith(`//${address}:${port}`)) tell("network", host);
}

/** A sandbox has no DNS. The host looks up the names that the extension may reach.
 * @param {string} name @param {any} options */
async function lookUp(name, options) {
	const host = work.getStore()?.host ?? new Host(-1);
	/** @type {string[]} */
	const addresses = net.isIP(name) ? [name] : await host.ask("look_up", { name }).catch(() => []);
	const family = typeof options === "number" ? options : options?.family;
	const found = addresses
		.map((address) => ({ address, family: net.isIP(address) }))
		.filter((each) => ![4, 6].includes(family) || each.family === family);
	if (!found.length) throw Object.assign(new Error(`getaddrinfo ENOTFOUND ${name}`), { code: "ENOTFOUND" });
	return found;
}

/** Hear of each secret that is looked for and missing. What Pi's library looks for is not the extension's doing. */
function watchSecrets() {
	/** @type {ProxyHandler<object>} */
	const handler = {
		get(target, name, receiver) {
			if (typeof name === "string" && SECRET.test(name)) {
				const frames = (new Error().stack ?? "").split("\n").slice(1);
				const caller = frames.find((each) => each.includes("/") && !each.includes(import.meta.dirname)) ?? "";
				if (!caller.includes(setup.libraries) && !caller.includes(setup.compiled)) tell("secret", name);
			}
			return Reflect.get(target, name, receiver);
		},
	};
	Object.setPrototypeOf(process.env, new Proxy(Object.getPrototypeOf(process.env), handler));
}

for (const owner of [fs, fs.promises]) {
	for (const name of LOOKS.flatMap((each) => [each, `${each}Sync`])) around(owner, name, looking);
	watch(owner, READS, read);
	watch(owner, WRITES, (path) => tell("write", file(path)));
	watch(owner, WRITES_SECOND, (_, path) => tell("write", file(path)));
	watch(owner, ["symlink"], (_, path) => linking(file(path)));
	watch(owner, ["mkdir"], (path) => making(file(path)));
	watch(owner, ["open"], (path, flags) => (writes(flags) ? tell("write", file(path)) : read(path)));
}
watch(childProcess, PROGRAMS, (command) => tell("process", String(command).split(" ")[0]));
watch(net.Server.prototype, ["listen"], (first) => /^\d+$/.test(first?.port ?? first) && tell("listen", ""));
for (const owner of [dns, dns.promises])
	watch(owner, ["resolve", "resolve4", "resolve6"], (name) => tell("network", name));
around(net.Socket.prototype, "connect", (connect, [first, second]) => {
	noteConnection(first, second);
	isConnecting = true;
	try {
		return connect();
	} finally {
		isConnecting = false;
	}
});
around(dns.promises, "lookup", (_, [name, options]) =>
	lookUp(name, options).then((all) => (options?.all ? all : all[0])),
);
around(dns, "lookup", (lookUpHere, given) => {
	const [name, options] = given;
	if (isConnecting || name === "localhost" || net.isIP(name)) return lookUpHere(); // no grant would help a socket
	const done = given.at(-1);
	lookUp(name, options).then(
		(all) => (options?.all ? done(null, all) : done(null, all[0]?.address, all[0]?.family)),
		done,
	);
});
watchSecrets();
syncBuiltinESMExports();
