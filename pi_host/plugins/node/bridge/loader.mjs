// Importing an extension. What was compiled at install is run from there, and all else by Pi's loader, jiti.
// The two keep their modules in one table, so that a file has one identity whichever reaches it.
import { readFileSync } from "node:fs";
import NodeModule, { createRequire, isBuiltin } from "node:module";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { provided, requireLibrary } from "./lazy.mjs";
import { Linkage, Pack } from "./packs.mjs";
import { redirect } from "./resolving.mjs";
import { setup } from "./setup.mjs";
import { unwatched } from "./surroundings.mjs";
import { mapTraces } from "./traces.mjs";

/** @import { Jiti, TransformOptions } from "jiti" */
/** @typedef {{exports: any, filename: string, id: string, path: string, loaded: boolean, children: unknown[]}} Module */
/** @typedef {Record<string, Module>} Modules Those of one load of one extension, by path. */

const RUN = "pi-host.compiled";
/** @type {(folder: string) => string[]} */
const searchPathsOf = Reflect.get(NodeModule, "_nodeModulePaths");
/** @type {Map<string, {pack: Pack, about: Record<string, any>}>} By the path of the source. */
const compiled = new Map();
const trees = new Set();
/** @type {WeakMap<object, Modules>} The table of each jiti, by its options, which it hands on to its children. */
const tables = new WeakMap();
/** @type {Jiti | undefined} */
let babel;

/** Use what was compiled of a package from now on. @param {{tree: string, folder: string}} where */
export function useCompiled({ tree, folder }) {
	if (trees.has(tree)) return;
	const pack = new Pack(tree, folder);
	trees.add(tree);
	for (const [path, about] of Object.entries(pack.index)) {
		if (about.mappedFrom) traceJoined(`${folder}/${path}`, `${tree}/${about.mappedFrom}`);
		else compiled.set(`${tree}/${path}`, { pack, about });
		if (about.joined) redirect(`${tree}/${path}`, `${folder}/${about.joined}`);
	}
}

/** @param {string} file which joins some of a library's @param {string} origin what its map's paths are relative to */
function traceJoined(file, origin) {
	mapTraces(
		pathToFileURL(file).href,
		() => readFileSync(`${file}.map`, "utf8"),
		({ originalSource, originalLine, originalColumn }) =>
			`${new URL(originalSource, pathToFileURL(origin))}:${originalLine + 1}:${originalColumn + 1}`,
	);
}

/** Return an extension's default export. Its modules run afresh, as in Pi. @param {string} file */
export async function importFactory(file) {
	/** @type {Modules} */
	const modules = {};
	const loaded = await importFile(file, modules, () => jitiFor(import.meta.filename, modules));
	return loaded?.default ?? loaded;
}

/** @param {string} file @param {Modules} modules @param {() => Jiti} jiti */
async function importFile(file, modules, jiti) {
	if (modules[file]) return withDefault(modules[file].exports);
	const about = compiled.get(file)?.about;
	if (!about) return jiti().import(file);
	// If Node fails, jiti is told the same, and goes on as it does in Pi.
	if (about.mayRunInNode) return import(pathToFileURL(file).href).then(withDefault, () => jiti().import(file));
	const module = { exports: {}, filename: file, id: file, path: dirname(file), loaded: false, children: [] };
	modules[file] = module;
	await runCompiled(module, modules);
	module.loaded = true;
	return withDefault(module.exports);
}

/** @param {Module} module @param {Modules} modules */
function runCompiled(module, modules) {
	const { exports, filename: file, path: folder } = module;
	const { pack, about } = compiled.get(file) ?? {};
	if (!pack || !about) throw new Error(`${file} was not compiled`);
	/** @type {Jiti | undefined} */
	let own;
	const jiti = () => {
		own ??= jitiFor(file, modules);
		return own;
	};
	/** @param {string} name */
	const find = async (name) => {
		if (isBuiltin(name)) return withDefault(await import(name));
		if (Object.hasOwn(provided, name)) return withDefault(provided[name]);
		if (!Object.hasOwn(about.imports, name)) return jiti().import(name);
		return importFile(`${pack.tree}/${about.imports[name]}`, modules, jiti);
	};
	/** @param {unknown} specifier */
	const load = async (specifier) => {
		const loaded = await find(String(specifier));
		return loaded?.__esModule ? loaded : { ...loaded, default: loaded };
	};
	const resolve = (/** @type {string} */ name, /** @type {any} */ options) => jiti().esmResolve(name, options);
	const linkage = Object.assign(new Linkage(file, exports, { env: process.env, resolve }), {
		take: load,
		import: load,
	});
	const require = new Proxy(() => {}, {
		apply: (_, __, [name]) => jiti()(name),
		get: (_, name) => Reflect.get(jiti(), name),
	});
	if (!("require" in module)) Object.assign(module, { require, paths: searchPathsOf(folder) });
	// The compiler put one line above the source, so a count of lines from 0 is the source's count from 1.
	mapTraces(
		file,
		() => pack.text(about.map),
		(found) => `${file}:${found.originalLine}:${found.originalColumn + 1}`,
	);
	return pack.functionOf(file, about.code, { awaits: true })(linkage, exports, require, module, file, folder);
}

/** Show a module as jiti does: without a default it is its own, and a name that it lacks is looked for in its default.
 * @param {any} exports @returns {any} */
function withDefault(exports) {
	if (Object(exports) !== exports) return exports;
	return new Proxy(exports, {
		get(_, name) {
			if (name === "__esModule") return true;
			if (name !== "default" && name in exports) return exports[name];
			const main = exports.default;
			if (name === "default") return typeof main?.default === "function" ? main.default : (main ?? exports);
			const found = Object(main) === main && !(main instanceof Promise) ? main[name] : undefined;
			return typeof found === "function" ? found.bind(main) : found;
		},
	});
}

/** @param {string} file @param {Modules} modules @returns {Jiti} */
function jitiFor(file, modules) {
	const options = { moduleCache: false, tryNative: false, fsCache: false, virtualModules: provided, transform };
	// Only this entry of jiti's takes the third argument.
	const createJiti = unwatched(() => requireLibrary(join(setup.libraries, "jiti/dist/jiti.cjs")));
	const jiti = createJiti(file, options, {
		createRequire,
		parentCache: modules,
		nativeImport: async (/** @type {string} */ name) => {
			if (compiled.get(name)?.about.mayRunInNode === false) throw new Error("it needs Pi's libraries");
			return import(name);
		},
		onError: (/** @type {unknown} */ error) => {
			throw error;
		},
	});
	tables.set(jiti.options, modules);
	return jiti;
}

/** @param {TransformOptions} options */
function transform({ filename = "", source, ts, async, jsx }) {
	if (async && compiled.get(filename)?.about.code)
		return { code: `await globalThis[Symbol.for("${RUN}")](module, require.options);` };
	return unwatched(() => {
		babel ??= requireLibrary("jiti").createJiti(import.meta.filename, { fsCache: join(setup.cache, "jiti") });
		return { code: babel?.transform({ filename, source, ts, async, jsx }) };
	});
}

Reflect.set(globalThis, Symbol.for(RUN), (/** @type {Module} */ module, /** @type {object} */ options) =>
	runCompiled(module, tables.get(options) ?? {}),
);
