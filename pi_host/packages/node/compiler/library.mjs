// Compiling Pi's own modules and TypeBox, so that each can wait until one of its names is used.
// The other libraries are left as they are, and Node loads them when their time comes.
import { readdirSync, readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { join, relative } from "node:path";
import { convert } from "./convert.mjs";
import { Pack } from "./pack.mjs";
import { PIS_LOADER, PROVIDED } from "./provided.mjs";

/** @import { Tools } from "./tools.mjs" */

const COMPILED = /^node_modules\/(@earendil-works\/pi-[\w-]+\/dist|typebox\/build)\/.*\.m?js$/;
const AI = "node_modules/@earendil-works/pi-ai/dist";

/** @param {Tools} tools @param {string} tree */
export async function compileLibrary(tools, tree) {
	const pack = new Pack();
	const seen = new Set();
	/** @type {string[]} */
	const variables = [];

	/** @param {string} specifier @param {string} importer @returns {string} a path in the tree, or as it was given */
	function find(specifier, importer) {
		const file = isBuiltin(specifier) ? undefined : tools.resolve(specifier, join(tree, importer));
		return file?.startsWith(`${tree}/`) ? relative(tree, file) : specifier;
	}

	/** @param {string} path */
	async function add(path) {
		if (seen.has(path) || !COMPILED.test(path)) return;
		seen.add(path);
		const source = readFileSync(join(tree, path), "utf8");
		const { code, specifiers } = await convert(tools, source, { isTypeScript: false, awaits: false });
		const [imports, exports] = tools.lexer.parse(source);
		const found = Object.fromEntries(specifiers.map((specifier) => [specifier, find(specifier, path)]));
		const declared = new Set(Array.from(source.matchAll(/^(?:export )?(?:let|var) (\w+)/gm), (match) => match[1]));
		for (const each of exports) if (each.type === "direct" && declared.has(each.localName)) variables.push(each.name);
		const forEffect = imports.filter((each) => /^import\s*["']/.test(source.slice(each.importStart, each.start)));
		pack.add(
			path,
			{ code, about: JSON.stringify({ imports: found, forEffect: forEffect.map((each) => each.specifier) }) },
			{
				names: exports.flatMap((each) => (each.type === "reexport-all" ? [] : each.name)),
				stars: exports.flatMap((each) => (each.type === "reexport-all" ? find(each.from, path) : [])),
			},
		);
		await Promise.all(Object.values(found).map(add));
	}

	const provided = [...PROVIDED].map(([name, module]) => [name, find(module, PIS_LOADER)]);
	// These are imported by names that are worked out as the library runs.
	const late = ["api", "auth/oauth"].flatMap((folder) =>
		readdirSync(join(tree, AI, folder)).map((name) => `${AI}/${folder}/${name}`),
	);
	await Promise.all([...provided.map(([, path]) => String(path)), ...late].map(add));
	pack.add("provided", {}, { paths: Object.fromEntries(provided), variables: variables.sort() });
	return pack;
}
