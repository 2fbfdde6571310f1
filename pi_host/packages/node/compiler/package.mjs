// Compiling those files of a package that Pi's loader would compile as it met them, and finding what they import.
// A file that is left out, as for a syntax error, is met by that loader later, with the same result as in Pi.
import { readFileSync, statSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, join, relative } from "node:path";
import { convert } from "./convert.mjs";
import { joinLibraries } from "./joining.mjs";
import { Pack } from "./pack.mjs";
import { PROVIDED } from "./provided.mjs";

/** @import { Tools } from "./tools.mjs" */

const MAX_BYTES = 16 << 20;
const TYPESCRIPT = /\.[cm]?ts$/;
const NEVER_COMPILED = /node_modules\/(typescript|jiti)\//;

/** @param {Tools} tools @param {string} tree @param {string[]} entries paths in the tree */
export async function compilePackage(tools, tree, entries) {
	const pack = new Pack();
	const seen = new Set();
	const natives = new NativeModules(tools, tree);

	/** @param {string} file */
	async function add(file) {
		if (seen.has(file) || !/\.([cm]?ts|m?js)$/.test(file) || NEVER_COMPILED.test(file)) return;
		seen.add(file);
		const source = read(file);
		const isTypeScript = TYPESCRIPT.test(file);
		const isNative = !isTypeScript && isNativeModule(file, tree);
		const mayRunInNode = isNative && !natives.needsPi(file);
		if (mayRunInNode && !natives.mayNeedPi(file)) return pack.add(relative(tree, file), {}, { mayRunInNode });
		if (!isNative && !isTypeScript && !lex(tools, source)?.[3]) return; // it is CommonJS
		const converted = await convert(tools, source, { isTypeScript, awaits: true }).catch(() => undefined);
		// What a file imports is worth compiling, even if the file itself has to wait.
		const specifiers = converted?.specifiers ?? specifiersIn(tools, source, ["static", "reexport-star", "dynamic"]);
		const found = specifiers.flatMap((specifier) => {
			const target = PROVIDED.has(specifier) ? undefined : findInTree(tools, tree, specifier, file);
			return target ? [{ specifier, target }] : [];
		});
		if (converted) {
			const imports = Object.fromEntries(found.map(({ specifier, target }) => [specifier, relative(tree, target)]));
			const { code, map } = converted;
			pack.add(relative(tree, file), { code, map }, { imports, mayRunInNode });
		}
		await Promise.all(found.map(({ target }) => add(target)));
	}

	await Promise.all(entries.map((entry) => add(join(tree, entry))));
	await joinLibraries(tools, tree, natives.reached, pack);
	return pack;
}

/** Pi's loader leaves a JavaScript module to Node. It compiles one only if Node has failed to load it. */
class NativeModules {
	/** @type {Map<string, boolean>} */
	#needsPi = new Map();

	/** @param {Tools} tools @param {string} tree */
	constructor(tools, tree) {
		this.tools = tools;
		this.tree = tree;
	}

	/** Every module that has been asked about, and all that those import. */
	get reached() {
		return this.#needsPi.keys();
	}

	/** Whether Node fails if the module waits, as it loads, for what it imports with `import()`. @param {string} file */
	mayNeedPi(file) {
		return specifiersIn(this.tools, read(file), ["dynamic"]).some((specifier) => {
			const target = findInTree(this.tools, this.tree, specifier, file);
			return target ? this.needsPi(target) : PROVIDED.has(specifier);
		});
	}

	/** Whether Node is sure to fail, as the module or one that it imports needs a module that only Pi provides.
	 * @param {string} start */
	needsPi(start) {
		/** @type {Map<string, string[]>} For each module that is reached for the first time, those that import it. */
		const importers = new Map(this.#needsPi.has(start) ? [] : [[start, []]]);
		const failing = new Set();
		for (const file of importers.keys()) {
			this.#needsPi.set(file, false);
			for (const specifier of specifiersIn(this.tools, read(file), ["static", "reexport-star"])) {
				const target = findInTree(this.tools, this.tree, specifier, file);
				if (target ? this.#needsPi.get(target) : PROVIDED.has(specifier)) failing.add(file);
				if (!target || !/\.m?js$/.test(target)) continue;
				if (!this.#needsPi.has(target) && !importers.has(target)) importers.set(target, []);
				importers.get(target)?.push(file);
			}
		}
		for (const file of failing) {
			this.#needsPi.set(file, true);
			for (const importer of importers.get(file) ?? []) failing.add(importer);
		}
		return this.#needsPi.get(start);
	}
}

/** @param {Tools} tools @param {string} tree @param {string} specifier @param {string} importer */
function findInTree(tools, tree, specifier, importer) {
	const file = isBuiltin(specifier) ? undefined : tools.resolve(specifier, importer);
	return file?.startsWith(`${tree}/`) ? file : undefined;
}

/** @param {string} file @param {string} tree */
function isNativeModule(file, tree) {
	if (file.endsWith(".mjs")) return true;
	for (let folder = dirname(file); folder.startsWith(tree); folder = dirname(folder)) {
		const manifest = read(join(folder, "package.json"));
		try {
			if (manifest) return JSON.parse(manifest).type === "module";
		} catch {
			return false;
		}
	}
	return false;
}

/** @param {Tools} tools @param {string} source @param {string[]} types */
function specifiersIn(tools, source, types) {
	const imports = lex(tools, source)?.[0] ?? [];
	return imports.flatMap((each) => (types.includes(each.type) && each.specifier ? each.specifier : []));
}

/** @param {Tools} tools @param {string} source */
function lex({ lexer }, source) {
	try {
		return lexer.parse(source);
	} catch {
		return undefined;
	}
}

/** A file that is missing or too large counts as empty. @param {string} file */
function read(file) {
	try {
		return statSync(file).size > MAX_BYTES ? "" : readFileSync(file, "utf8");
	} catch {
		return "";
	}
}
