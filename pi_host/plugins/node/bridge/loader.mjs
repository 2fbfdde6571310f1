// Importing an extension. Pi's loader, jiti, does it, and is handed what was compiled at install where there is any.
import { hash } from "node:crypto";
import { createRequire } from "node:module";
import { join } from "node:path";
import { provided, requireLibrary } from "./lazy.mjs";
import { Linkage, mapTraces, Pack } from "./packs.mjs";
import { setup } from "./setup.mjs";
import { unwatched } from "./surroundings.mjs";

/** @import { Jiti, TransformOptions } from "jiti" */

const RUN = "pi-host.compiled";
/** @type {Map<string, {pack: Pack, module: Record<string, any>}>} By the path of the source. */
const compiled = new Map();
const trees = new Set();
/** @type {Jiti | undefined} */
let babel;

// Only this entry of jiti's takes the third argument.
/** @type {Jiti} */
const jiti = requireLibrary(join(setup.libraries, "jiti/dist/jiti.cjs"))(
	import.meta.filename,
	{ moduleCache: false, tryNative: false, fsCache: false, virtualModules: provided, transform },
	{
		createRequire,
		nativeImport: async (/** @type {string} */ name) => {
			if (compiled.get(name)?.module.failsInNode) throw new Error("it needs Pi's libraries");
			return import(name);
		},
		onError: (/** @type {unknown} */ error) => {
			throw error;
		},
	},
);

/** Use what was compiled of a package from now on. @param {{tree: string, folder: string}} where */
export function useCompiled({ tree, folder }) {
	if (trees.has(tree)) return;
	const pack = new Pack(tree, folder);
	trees.add(tree);
	for (const [path, module] of Object.entries(pack.index)) compiled.set(join(tree, path), { pack, module });
}

/** Return an extension's default export. Its modules run afresh, as in Pi. @param {string} file */
export function importFactory(file) {
	return jiti.import(file, { default: true });
}

/** @param {TransformOptions} options */
function transform({ filename = "", source, ts, async, jsx }) {
	if (async && !jsx && compiled.get(filename)?.module.hash === hash("sha256", source)) {
		return { code: `await globalThis[Symbol.for("${RUN}")](...arguments);` };
	}
	return unwatched(() => {
		babel ??= requireLibrary("jiti").createJiti(import.meta.filename, { fsCache: join(setup.cache, "jiti") });
		return { code: babel?.transform({ filename, source, ts, async, jsx }) };
	});
}

/** Run a compiled module, with the arguments that jiti has for it. @param {any[]} given */
function runCompiled(...[exports, require, module, file, folder, jitiImport, jitiResolve]) {
	const found = compiled.get(file);
	if (!found) throw new Error(`${file} was not compiled`);
	const { pack, module: about } = found;
	/** @param {unknown} specifier */
	const load = async (specifier) => {
		const name = String(specifier);
		const loaded = await jitiImport(Object.hasOwn(about.imports, name) ? join(pack.tree, about.imports[name]) : name);
		return loaded?.__esModule ? loaded : { ...loaded, default: loaded };
	};
	const linkage = Object.assign(new Linkage(file, exports), { take: load, import: load });
	linkage.meta.resolve = jitiResolve;
	mapTraces(file, () => pack.text(about.map));
	return pack.functionOf(file, pack.text(about.code), true)(linkage, exports, require, module, file, folder);
}
Reflect.set(globalThis, Symbol.for(RUN), runCompiled);
