// Reading what was compiled at install, and running one of its modules under the name of its source file.
import { fstatSync, openSync, readFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { Bytecode, readAt } from "./bytecode.mjs";
import { setup } from "./setup.mjs";
import { unwatched } from "./surroundings.mjs";

/** @typedef {[start: number, length: number]} Place */

/** @type {Bytecode[]} */
const caches = [];

export function saveBytecode() {
	for (const cache of caches) unwatched(() => cache.save());
}

/** The compiled modules of one tree in the store. */
export class Pack {
	#descriptor;
	#bytecode;

	/** @param {string} tree @param {string} folder */
	constructor(tree, folder) {
		this.tree = tree;
		/** @type {Record<string, any>} By path in the tree. */
		this.index = Object.setPrototypeOf(JSON.parse(readFileSync(join(folder, "index.json"), "utf8")), null);
		this.#descriptor = openSync(join(folder, "code"), "r");
		this.#bytecode = new Bytecode(
			join(setup.cache, "bytecode", `${basename(folder)}-${fstatSync(this.#descriptor).ctimeMs}`),
		);
		caches.push(this.#bytecode);
	}

	/** @param {Place} place */
	text([start, length]) {
		return readAt(this.#descriptor, start, length).toString();
	}

	/** Return a function of `__pi` and of CommonJS's five variables, which runs a compiled module.
	 * @param {string} file @param {Place} code @param {{awaits: boolean, more?: (code: string) => string}} how
	 * `more` gives lines to put at its end. @returns {Function} */
	functionOf(file, code, { awaits, more }) {
		const variables = "__pi, exports, require, module, __filename, __dirname";
		const body = this.text(code);
		const end = more?.(body) ?? "";
		const text = `(function (${variables}) { return (${awaits ? "async " : ""}function () {${body}\n${end}\n})(); })`;
		return this.#bytecode.run(`${code[0]} ${text.length} ${end}`, text, file);
	}
}

/** What a compiled module knows as `__pi`, but for the two ways to import, which a loader adds. */
export class Linkage {
	#file;
	#exports;
	/** @type {Record<string, unknown> | undefined} */
	#meta;
	#more;

	/** @param {string} file @param {object} exports @param {object} [more] for `import.meta` */
	constructor(file, exports, more) {
		this.#file = file;
		this.#exports = Object.defineProperty(exports, "__esModule", { value: true });
		this.#more = more;
	}

	get meta() {
		const filename = this.#file;
		this.#meta ??= { url: pathToFileURL(filename).href, filename, dirname: dirname(filename), ...this.#more };
		return this.#meta;
	}

	/** @param {Record<string, unknown>} from @param {string} [except] */
	export(from, except) {
		for (const name of Object.keys(from)) {
			if (name === except || Object.hasOwn(this.#exports, name)) continue;
			Object.defineProperty(this.#exports, name, {
				enumerable: true,
				configurable: true,
				get: () => soFar(from, name),
			});
		}
	}

	/** @param {Record<string, unknown>} from */
	exportAll(from) {
		this.export(from, "default");
	}
}

/** In a circle of imports, Pi's loader gives undefined for what has no value yet.
 * @param {Record<string, unknown>} from @param {string} name */
function soFar(from, name) {
	try {
		return from[name];
	} catch (error) {
		if (error instanceof ReferenceError) return undefined;
		throw error;
	}
}
