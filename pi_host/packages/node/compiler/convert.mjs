// Turning one module, in TypeScript or JavaScript, into the body of a function that a loader can call.
// The body uses `__pi.take` for its static imports, `__pi.import` for the others, `__pi.meta` and `__pi.export`.
import { Script } from "node:vm";

/** @import { Tools } from "./tools.mjs" */

// esbuild puts its helpers, the exports and the static imports above the first statement, which is this one.
const BEGIN = "__pi.begin();";
const STATIC_IMPORT = /(?:__toESM\d*\()?require\(("(?:[^"\\]|\\.)*")\)(?:\)(?=;))?/g;

/**
 * Throws unless the result is sure to do what Pi's loader would have made of the module.
 * @param {Tools} tools @param {string} source
 * @param {{isTypeScript: boolean, awaits: boolean}} how with `awaits`, `__pi.take` gives a promise
 * @returns {Promise<{code: string, map: string, specifiers: string[]}>}
 */
export async function convert({ esbuild, lexer }, source, { isTypeScript, awaits }) {
	const { code, map, warnings } = await esbuild.transform(`${BEGIN}\n${source.replace(/^\uFEFF?#!/, "//")}`, {
		loader: isTypeScript ? "ts" : "js",
		format: "cjs",
		target: "node22.19",
		define: { "import.meta": "__pi.meta" },
		legalComments: "none",
		sourcemap: true,
		sourcesContent: false,
	});
	if (warnings.length) throw new Error(warnings[0]?.text);
	const begins = `\n${code}`.indexOf(`\n${BEGIN}\n`);
	const above = code.slice(0, begins);
	if (begins < 0 || above.includes("__decor")) throw new Error("it has decorators, which Pi treats in its own way");

	/** @type {string[]} */
	const specifiers = [];
	const head = above
		.replace(/^module\.exports = __toCommonJS\d*\(/m, "__pi.export(")
		.replace(STATIC_IMPORT, (_, quoted) => {
			specifiers.push(JSON.parse(quoted));
			return `${awaits ? "await " : ""}__pi.take(${quoted})`;
		})
		.replace(/^__reExport\d*\(\w+, (.*?)(, module\.exports)?\);$/gm, "__pi.exportAll($1);");

	const below = code.slice(begins + BEGIN.length);
	const pieces = [`"use strict";${head}`];
	let taken = 0;
	for (const each of lexer.parse(below)[0]) {
		if (each.type !== "dynamic") continue;
		if (each.specifier && !each.glob) specifiers.push(each.specifier);
		pieces.push(below.slice(taken, each.importStart), "__pi.import");
		taken = each.dynamicStart;
	}
	const body = [...pieces, below.slice(taken)].join("");
	new Script(`(async function () {${body}\n})`); // which parses it, and no more
	return { code: body, map, specifiers };
}
