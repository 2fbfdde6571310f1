// Noting what extensions look at as they load. If that is only files and variables, and they do nothing else, they
// will declare the same for as long as those stay the same, and the next session need not start this process.
import { createHook } from "node:async_hooks";
import childProcess from "node:child_process";
import fs from "node:fs";
import Module, { createRequire, registerHooks, syncBuiltinESMExports } from "node:module";
import os from "node:os";
import { dirname, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { setup } from "./setup.mjs";

const MAX_PATHS = 2000;
/** These look at one path. Any other use of the file system could change it, or end after the load has. */
const LOOKS = /^(access|exists|lstat|readdir|readFile|readlink|realpath|stat)Sync$/;
/** What these give depends only on the machine, and on the variables that are always noted. */
const FIXED = /^(arch|endianness|homedir|platform|tmpdir|type)$/;
/** Node's own modules that reach files or the system in a way that is not watched. */
const UNWATCHED = /^node:(sqlite|wasi|v8|inspector)/;
/** What Node waits for as it imports a module. Any other wait is for a timer, a socket, a program or the like. */
const HARMLESS = /^(PROMISE|TickObject|Microtask|FSREQ|FILEHANDLE)/;
const HOSTS_OWN = [dirname(setup.libraries), import.meta.dirname];

const paths = new Set();
const variables = new Set(["HOME", "LANG", "LC_ALL", "NODE_OPTIONS", "TMPDIR", "TZ"]);
let usesCwd = false;
let isSteady = true;
let isWatching = false;
/** @type {Set<number>} The promises that were made during a load, and have not settled. */
const pending = new Set();
/** @type {(() => unknown)[]} */
const undoing = [];

/** Return all that was looked at, or undefined if an extension did more than look. */
export function surroundings() {
	return isSteady && !pending.size ? { paths: [...paths], variables: [...variables], cwd: usesCwd } : undefined;
}

/** Note that the extension which is loading, if one is, has done more than look. */
export function disturb() {
	if (isWatching) isSteady = false;
	if (!isSteady) stop();
}

/** Note that an extension, which has loaded or not, has told the host of more than its declarations. */
export function needsProcess() {
	isSteady = false;
}

/** @template T @param {() => Promise<T>} load */
export async function watching(load) {
	if (!isSteady) return load();
	await new Promise(setImmediate); // so that the promises with which the callers wait are not taken for the extension's
	start();
	try {
		return await load();
	} finally {
		isWatching = false;
		await new Promise(setImmediate); // by when the promises of the load itself have settled
		stop();
	}
}

/** @template T @param {() => T} work of the bridge's own, in the middle of a load */
export function unwatched(work) {
	const before = isWatching;
	isWatching = false;
	try {
		return work();
	} finally {
		isWatching = before;
	}
}

/** @param {unknown} path @param {any} [options] */
function see(path, options) {
	const name = path instanceof URL ? fileURLToPath(path) : path;
	if (typeof name !== "string" || options?.recursive || paths.size >= MAX_PATHS) disturb();
	else if (!HOSTS_OWN.some((folder) => name.startsWith(`${folder}/`))) paths.add(resolve(name));
}

/** Run one of Node's own searches for a module. If it fails, note each place where the module could turn up.
 * @template T @param {string} specifier @param {string | undefined} importer @param {() => T} search */
function searching(specifier, importer, search) {
	try {
		return unwatched(search);
	} catch (error) {
		if (isWatching) seeMissing(specifier, importer);
		throw error;
	}
}

/** @param {string} specifier @param {string | undefined} importer */
function seeMissing(specifier, importer) {
	if (!importer || !/^(\/|file:)/.test(importer)) return disturb();
	const name = specifier.startsWith("file:") ? fileURLToPath(specifier) : specifier;
	for (const folder of createRequire(importer).resolve.paths(name) ?? []) {
		see(resolve(folder, name));
		see(dirname(resolve(folder, name))); // as the file may have an ending that the name leaves out
	}
}

function start() {
	notice(fs.realpathSync, "native", see);
	for (const name of functionsIn(fs)) notice(fs, name, LOOKS.test(name) ? see : disturb);
	for (const name of functionsIn(os)) if (!FIXED.test(name)) notice(os, name, disturb);
	for (const owner of [fs.promises, childProcess]) for (const name of functionsIn(owner)) notice(owner, name, disturb);
	for (const name of ["chdir", "dlopen", "loadEnvFile"]) notice(process, name, disturb);
	notice(Date, "now", disturb);
	notice(globalThis, "Date", (...given) => given.length || disturb());
	notice(process, "cwd", () => {
		usesCwd = true;
	});
	watchVariables();
	watchRequireResolve();
	syncBuiltinESMExports();
	const imports = registerHooks({
		resolve(specifier, context, next) {
			const found = searching(specifier, context.parentURL, () => next(specifier, context));
			if (isWatching && found.url.startsWith("file:")) see(new URL(found.url));
			if (UNWATCHED.test(found.url)) disturb();
			return found;
		},
	});
	const waits = createHook({
		init(id, type) {
			if (!HARMLESS.test(type)) disturb();
			else if (type === "PROMISE" && isWatching) pending.add(id);
		},
		promiseResolve: (id) => void pending.delete(id),
	}).enable();
	undoing.push(
		() => waits.disable(),
		() => imports.deregister(),
		syncBuiltinESMExports,
	);
	isWatching = true;
}

function stop() {
	isWatching = false;
	for (const undo of undoing.splice(0)) undo();
}

/** In some versions of Node, `require.resolve` passes no hook. */
function watchRequireResolve() {
	const watched = new Proxy(Reflect.get(Module, "_resolveFilename"), {
		apply(target, self, given) {
			const found = searching(given[0], given[1]?.filename, () => Reflect.apply(target, self, given));
			if (isWatching && String(found).startsWith("/")) see(found);
			return found;
		},
	});
	replace(Module, "_resolveFilename", watched);
}

function watchVariables() {
	/** @param {string | symbol} name */
	const note = (name) => isWatching && typeof name === "string" && variables.add(name);
	/** @param {Function} change */
	const changing =
		(change) =>
		(/** @type {any[]} */ ...given) => {
			disturb();
			return change(...given.slice(0, 3));
		};
	const watched = new Proxy(process.env, {
		get(env, name) {
			note(name);
			return Reflect.get(env, name);
		},
		has(env, name) {
			note(name);
			return name in env;
		},
		getOwnPropertyDescriptor(env, name) {
			note(name);
			return Reflect.getOwnPropertyDescriptor(env, name);
		},
		set: changing(Reflect.set),
		defineProperty: changing(Reflect.defineProperty),
		deleteProperty: changing(Reflect.deleteProperty),
		ownKeys: changing(Reflect.ownKeys),
	});
	replace(process, "env", watched);
}

/** Classes are left out, and so is what a getter would first have to load. @param {object} module */
function functionsIn(module) {
	const properties = Object.entries(Object.getOwnPropertyDescriptors(module));
	return properties.flatMap(([name, { value }]) => (typeof value === "function" && /^[a-z]/.test(name) ? name : []));
}

/** Have `note` told of each call of a function, but not of the calls that the function makes itself.
 * @param {object} owner @param {string} name @param {(...given: any[]) => unknown} note */
function notice(owner, name, note) {
	/** @type {ProxyHandler<Function>} */
	const handler = {
		apply(target, self, given) {
			if (isWatching) note(...given);
			return unwatched(() => Reflect.apply(target, self, given));
		},
		construct(target, given, kind) {
			if (isWatching) note(...given);
			return Reflect.construct(target, given, kind);
		},
	};
	replace(owner, name, new Proxy(Reflect.get(owner, name), handler));
}

/** Until `stop`, unless an extension has replaced it again. @param {object} owner @param {string} name @param {unknown} value */
function replace(owner, name, value) {
	const original = Reflect.get(owner, name);
	Reflect.set(owner, name, value);
	undoing.push(() => Reflect.get(owner, name) === value && Reflect.set(owner, name, original));
}
