// Finding each module of a tree in the store once, since a tree's code does not change. Node would look on the disk
// again for each file that imports it, and at each start.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { keep } from "./kept.mjs";

/** @import { ResolveHookSync } from "node:module" */
/** @typedef {{found: Map<string, [path: string, format: string | null]>, saved: number}} Tree */

const IN_STORE = /^(.*\/store\/v\d+\/trees\/([0-9a-f]{64})\/)(.*\/)?/;
/** @type {Map<string, string>} */
const redirects = new Map();

/** Have Node load one module wherever it finds another. @param {string} from @param {string} to */
export function redirect(from, to) {
	redirects.set(pathToFileURL(from).href, pathToFileURL(to).href);
}

export class Resolutions {
	/** @type {Map<string, Tree>} By the key in the store. */
	#trees = new Map();
	#folder;

	/** @param {string} folder where they are kept; no other user may write there */
	constructor(folder) {
		this.#folder = `${folder}/${process.version}`;
	}

	/** @type {ResolveHookSync} */
	resolve = (specifier, context, next) => {
		const found = this.#find(specifier, context, next);
		return { ...found, url: redirects.get(found.url) ?? found.url };
	};

	/** @type {ResolveHookSync} */
	#find = (specifier, context, next) => {
		const [, top, key, folder = ""] = IN_STORE.exec(context.parentURL ?? "") ?? [];
		if (!top || !key || /^(node|file|data):|^\//.test(specifier)) return next(specifier, context);
		const { found } = this.#of(key);
		const question = `${[...context.conditions]} ${folder} ${specifier}`;
		const known = found.get(question);
		if (known) return { url: top + known[0], format: known[1] ?? undefined, shortCircuit: true };
		const result = next(specifier, context);
		if (result.url.startsWith(top)) found.set(question, [result.url.slice(top.length), result.format ?? null]);
		return result;
	};

	save() {
		for (const [key, tree] of this.#trees) {
			if (tree.found.size > tree.saved) keep(`${this.#folder}/${key}`, JSON.stringify([...tree.found]));
			tree.saved = tree.found.size;
		}
	}

	/** @param {string} key */
	#of(key) {
		const tree = this.#trees.get(key) ?? this.#read(key);
		this.#trees.set(key, tree);
		return tree;
	}

	/** @param {string} key @returns {Tree} */
	#read(key) {
		try {
			const found = new Map(JSON.parse(readFileSync(`${this.#folder}/${key}`, "utf8")));
			return { found, saved: found.size };
		} catch {
			return { found: new Map(), saved: 0 };
		}
	}
}
