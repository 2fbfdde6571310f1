// Pi's libraries, of which a module runs only when one of its names is first used. Most packages use few of them.
import { createRequire } from "node:module";
import { dirname, join, relative } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { isModuleNamespaceObject } from "node:util/types";
import { modelConfig } from "./model_file.mjs";
import { Linkage, Pack } from "./packs.mjs";
import { wrappingLines } from "./patching.mjs";
import { setup } from "./setup.mjs";

/** @typedef {Record<string, any>} Exports */

const SCOPE = "node_modules/@earendil-works";
const LOADER = `${SCOPE}/pi-coding-agent/dist/core/extensions/loader.js`;
/** @type {Record<string, string[]>} Modules that fill in something of another, and so must run when that does. */
const FOLLOWERS = {
	[`${SCOPE}/pi-agent-core/dist/stream-fn.js`]: [`${SCOPE}/pi-coding-agent/dist/core/sdk.js`],
	[`${SCOPE}/pi-ai/dist/compat.js`]: ["images", "classifiers"].map(
		(kind) => `${SCOPE}/pi-ai/dist/providers/${kind}/register-builtins.js`,
	),
};
/** @type {Record<string, Record<string, Exports>>} By path, what a module gets in place of one of its imports. */
const STAND_INS = {
	[`${SCOPE}/pi-coding-agent/dist/core/model-runtime.js`]: { "./model-config.js": { ModelConfig: modelConfig(inner) } },
};

const pack = new Pack(dirname(setup.libraries), setup.compiled);
/** The exported names whose values can change. Any other is looked up only once. */
const variables = new Set(pack.index.provided.variables);
export const requireLibrary = createRequire(join(setup.libraries, "library"));
/** @type {Map<string, Exports>} By path, of the modules that have begun to run. */
const started = new Map();
/** @type {Map<string, Exports>} By path. */
const namespaces = new Map();
/** @type {((file: string) => Promise<unknown>) | undefined} */
let loadExtension;

/** @type {Record<string, Exports>} What Pi gives to extensions, by the names that they import. */
export const provided = {};
for (const [name, path] of Object.entries(pack.index.provided.paths)) {
	Object.defineProperty(provided, name, { get: () => namespace(String(path)) });
}

/** Return a module of `pi-coding-agent`, which need not be public. @param {string} path below its `dist` */
export function inner(path) {
	return namespace(`${SCOPE}/pi-coding-agent/dist/${path}`);
}

/** Have the library import extensions with another function. @param {(file: string) => Promise<unknown>} load */
export function importExtensionsWith(load) {
	loadExtension = load;
}

// It imports `node:fs` in the background, and until then finds no sign-in that is kept in a file.
run(`${SCOPE}/pi-ai/dist/env-api-keys.js`);

/** @param {string} path in the tree, or the name of one of Node's modules @returns {Exports} */
function namespace(path) {
	const names = namespaces.get(path) ?? (pack.index[path] ? compiledNamespace(path) : nativeNamespace(path));
	namespaces.set(path, names);
	return names;
}

/** @param {string} path */
function compiledNamespace(path) {
	const names = Object.create(null);
	for (const name of namesOf(path)) {
		const get = () => {
			const value = run(path)[name];
			if (value !== undefined && !variables.has(name)) Object.defineProperty(names, name, { value });
			return value;
		};
		Object.defineProperty(names, name, { enumerable: true, configurable: true, get });
	}
	return names;
}

/** @param {string} path @returns {Set<string>} */
function namesOf(path, passed = new Set()) {
	if (passed.has(path)) return new Set();
	passed.add(path);
	const { names, stars } = pack.index[path];
	const others = stars.flatMap((/** @type {string} */ star) => [...namesOf(star, passed)]);
	return new Set([...names, ...others.filter((/** @type {string} */ name) => name !== "default")]);
}

/** @param {string} path @returns {Exports} */
function nativeNamespace(path) {
	/** @type {Exports | undefined} */
	let names;
	return new Proxy(
		{},
		{
			get(_, name) {
				if (!names) {
					const loaded = requireLibrary(specifierOf(path));
					names = isModuleNamespaceObject(loaded) ? loaded : Object.create(loaded, { default: { value: loaded } });
				}
				return Reflect.get(Object(names), name);
			},
		},
	);
}

/** @param {string} path */
function specifierOf(path) {
	return path.startsWith("node_modules/") ? join(pack.tree, path) : path;
}

/** @param {string} path @returns {Exports} */
function run(path) {
	const earlier = started.get(path);
	if (earlier) return earlier;
	const exports = {};
	started.set(path, exports);
	const file = `${pack.tree}/${path}`;
	/** @param {string} code */
	const more = (code) => (path === LOADER ? "loadExtensionModule = __pi.loadExtension;" : wrappingLines(file, code));
	const { imports, forEffect } = JSON.parse(pack.text(pack.index[path].about));
	const linkage = Object.assign(new Linkage(file, exports), {
		loadExtension,
		take: (/** @type {string} */ specifier) => STAND_INS[path]?.[specifier] ?? namespace(imports[specifier]),
		import: (/** @type {string} */ specifier) => importLater(imports[specifier] ?? specifier),
	});
	try {
		for (const specifier of forEffect) run(imports[specifier]);
		pack.functionOf(file, pack.index[path].code, { awaits: false, more })(linkage);
	} catch (error) {
		started.delete(path);
		throw error;
	}
	FOLLOWERS[path]?.forEach(run);
	return exports;
}

/** @param {string} wanted a path in the tree, a URL, or the name of one of Node's modules */
async function importLater(wanted) {
	const path = wanted.startsWith("file:") ? relative(pack.tree, fileURLToPath(wanted)) : wanted;
	if (!pack.index[path])
		return import(path.startsWith("node_modules/") ? pathToFileURL(specifierOf(path)).href : wanted);
	run(path);
	return namespace(path);
}
