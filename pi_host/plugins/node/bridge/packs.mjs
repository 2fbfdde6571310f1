// Reading what was compiled at install, and running one of its modules under the name of its source file.
import { openSync, readFileSync, readSync } from "node:fs";
import { Module, SourceMap } from "node:module";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";

/** @typedef {[start: number, length: number]} Place */

const read = readSync; // as it is before anything has wrapped it

/** The compiled modules of one tree in the store. */
export class Pack {
	#descriptor;

	/** @param {string} tree @param {string} folder */
	constructor(tree, folder) {
		this.tree = tree;
		/** @type {Record<string, any>} By path in the tree. */
		this.index = Object.setPrototypeOf(JSON.parse(readFileSync(join(folder, "index.json"), "utf8")), null);
		this.#descriptor = openSync(join(folder, "code"), "r");
	}

	/** @param {Place} place */
	text([start, length]) {
		const bytes = Buffer.allocUnsafe(length);
		read(this.#descriptor, bytes, 0, length, start);
		return bytes.toString();
	}
}

/** Return a function of `__pi` and of CommonJS's five variables, which runs a compiled module.
 * @param {string} file @param {string} code @param {boolean} awaits @returns {Function} */
export function functionOf(file, code, awaits) {
	const variables = "__pi, exports, require, module, __filename, __dirname";
	const text = `return (function (${variables}) { return (${awaits ? "async " : ""}function () {${code}\n})(); });`;
	// Unlike `vm`, this uses Node's cache of bytecode.
	return Reflect.get(Module.prototype, "_compile").call(new Module(file), text, file, "commonjs");
}

/** Return the parts of `__pi` that do not import. @param {string} file @param {Record<string, unknown>} exports */
export function exporting(file, exports) {
	/** @param {Record<string, unknown>} from @param {string[]} names */
	const add = (from, names) => {
		for (const name of names.filter((each) => !Object.hasOwn(exports, each))) {
			Object.defineProperty(exports, name, { enumerable: true, configurable: true, get: () => soFar(from, name) });
		}
	};
	Object.defineProperty(exports, "__esModule", { value: true });
	return {
		meta: { url: pathToFileURL(file).href, filename: file, dirname: dirname(file) },
		export: (/** @type {Record<string, unknown>} */ own) => add(own, Object.keys(own)),
		exportAll: (/** @type {Record<string, unknown>} */ other) =>
			add(
				other,
				Object.keys(other).filter((name) => name !== "default"),
			),
	};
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

/** @type {Map<string, (() => string) | SourceMap>} By file. A map is read only if a trace names its file. */
const maps = new Map();
const formatTrace = Error.prepareStackTrace;

/** Have stack traces give the places in a file's source. @param {string} file @param {() => string} readMap */
export function mapTraces(file, readMap) {
	if (!maps.size) Error.prepareStackTrace = traceInSources;
	if (!maps.has(file)) maps.set(file, readMap);
}

/** @param {Error} error @param {NodeJS.CallSite[]} frames */
function traceInSources(error, frames) {
	const lines = frames.map((frame) => {
		const file = frame.getFileName() ?? "";
		let map = maps.get(file);
		if (!map) return frame;
		if (typeof map === "function") map = new SourceMap(JSON.parse(map()));
		maps.set(file, map);
		const [line, column] = [frame.getLineNumber() ?? 1, frame.getColumnNumber() ?? 1];
		const found = map.findEntry(line - 1, column - 1);
		if (!("originalLine" in found)) return frame;
		// The compiler put one line above the source, so a count from 0 is the source's count from 1.
		return String(frame).replace(`${file}:${line}:${column}`, () => `${file}:${found.originalLine}:${found.originalColumn + 1}`);
	});
	return formatTrace(error, /** @type {NodeJS.CallSite[]} */ (lines));
}
