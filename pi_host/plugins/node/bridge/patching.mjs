// Wrapping functions and classes inside Pi's library. A module that defines one is imported from a copy, which has
// a few more lines. A `load` hook could add them too, but in Node 22 that breaks the loading of other modules.
import { createHash, randomUUID } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { registerHooks } from "node:module";
import { basename, dirname, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

const KEY = "pi-host.wrappers";
const LIBRARY =
	/\/pi-(agent-core|coding-agent|ai)\/dist\/(bundle\/chunks\/chunk-\w+|agent-loop|compat|core\/[\w-]+)\.js$/;
/** @type {Record<string, (original: any) => Function>} */
const functions = {};
/** @type {Record<string, (original: any) => void>} */
const classes = {};
/** @type {{wrap?: Function}} */
const senders = {};

/**
 * Call this before any of the library is imported.
 * @param {string} folder for the copies; no other user may write there
 * @param {typeof functions} replacing each gives what replaces the function of its name
 * @param {typeof classes} changing each changes the class of its name
 * @param {() => void} unknown is called as a library loads that lacks one of those functions
 */
export function patchLibrary(folder, replacing, changing, unknown) {
	Object.assign(functions, replacing);
	Object.assign(classes, changing);
	Reflect.set(globalThis, Symbol.for(KEY), { functions, classes, senders, unknown });
	/** @type {Map<string, string>} For the URL of each module of the library, the one to import. */
	const imported = new Map();
	/** @type {Map<string | undefined, string>} The reverse. */
	const originals = new Map();
	registerHooks({
		resolve(specifier, context, next) {
			const found = next(specifier, { ...context, parentURL: originals.get(context.parentURL) ?? context.parentURL });
			if (!LIBRARY.test(found.url)) return found;
			const url = imported.get(found.url) ?? patched(found.url, folder);
			imported.set(found.url, url);
			originals.set(url, found.url);
			return { ...found, url };
		},
	});
}

/**
 * Call this after `patchLibrary`, and before any of the library is imported.
 * @param {Function} wrap gives what replaces pi-ai's `stream` or `streamSimple`, of that and of its `withEnvApiKey`
 * @param {typeof classes} changing each changes the class of its name, after any earlier change
 */
export function patchModels(wrap, changing) {
	senders.wrap = wrap;
	for (const [name, change] of Object.entries(changing)) {
		const earlier = classes[name];
		classes[name] = (original) => {
			earlier?.(original);
			change(original);
		};
	}
}

/** Return the lines to put at the end of a module of the library, which may be none.
 * @param {string} url @param {string | Buffer} source */
export function wrappingLines(url, source) {
	if (!LIBRARY.test(url)) return "";
	const wrappers = `globalThis[Symbol.for("${KEY}")]`;
	const replaced = Object.keys(functions).filter((name) => source.includes(`async function ${name}(`));
	const changed = Object.keys(classes).filter(
		(name) => source.includes(`class ${name} {`) || source.includes(`${name}=class`),
	);
	// A package may bring another version of the library, whose agents could not be held.
	const isUnknown = url.endsWith("/agent-loop.js") && replaced.length < Object.keys(functions).length;
	const sending = senders.wrap && source.includes("function withEnvApiKey(") ? ["stream", "streamSimple"] : [];
	return [
		...sending.map((name) => `${name} = ${wrappers}.senders.wrap(${name}, withEnvApiKey);`),
		...replaced.map((name) => `${name} = ${wrappers}.functions.${name}(${name});`),
		...changed.map((name) => `${wrappers}.classes.${name}(${name});`),
		...(isUnknown ? [`${wrappers}.unknown();`] : []),
	].join("\n");
}

/** The URL of a module's copy, or its own if it needs none. @param {string} url @param {string} folder */
function patched(url, folder) {
	const filename = fileURLToPath(url);
	const source = readFileSync(filename);
	const added = wrappingLines(url, source);
	if (!added) return url;
	const place = `Object.assign(import.meta, ${JSON.stringify({ url, filename, dirname: dirname(filename) })});`;
	const text = Buffer.concat([Buffer.from(place), source, Buffer.from(`\n${added}\n`)]);
	const copy = join(folder, `${basename(filename, ".js")}-${createHash("sha256").update(text).digest("hex")}.mjs`);
	if (!existsSync(copy) || !readFileSync(copy).equals(text)) {
		const draft = join(folder, randomUUID());
		mkdirSync(folder, { recursive: true, mode: 0o700 });
		writeFileSync(draft, text);
		renameSync(draft, copy);
	}
	return pathToFileURL(copy).href;
}
