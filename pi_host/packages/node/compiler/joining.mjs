// Joining the inner files of a dependency that has hundreds, such as TypeBox. Node takes far longer to load each than
// to run it. The files that it exports stay as they are, so every path and identity that a package can see does too.
import { readFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { join, relative } from "node:path";

/** @import { Pack } from "./pack.mjs" */
/** @import { Tools } from "./tools.mjs" */

const MIN_FILES = 100;

/** @param {Tools} tools @param {string} tree @param {Iterable<string>} loaded the modules that Node is to load
 * @param {Pack} pack */
export async function joinLibraries(tools, tree, loaded, pack) {
	const byLibrary = Map.groupBy(loaded, (file) => /^.*\/node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? "");
	for (const [folder, files] of byLibrary) {
		if (!folder.startsWith(`${tree}/`) || files.length < MIN_FILES) continue;
		await joinLibrary(tools, tree, folder, pack).catch(() => {}); // then Node loads it file by file
	}
}

/** Throws unless the library is one that cannot tell.
 * @param {Tools} tools @param {string} tree @param {string} folder @param {Pack} pack */
async function joinLibrary(tools, tree, folder, pack) {
	const place = `joined/${relative(tree, folder).replaceAll("node_modules", "of")}`;
	const { outputFiles, metafile, warnings } = await tools.esbuild.build({
		entryPoints: innerFiles(tools, folder),
		absWorkingDir: folder,
		outbase: folder,
		outdir: folder,
		outExtension: { ".js": ".mjs" },
		write: false,
		metafile: true,
		bundle: true,
		splitting: true,
		format: "esm",
		platform: "node",
		packages: "external",
		keepNames: true,
		ignoreAnnotations: true,
		tsconfigRaw: {},
		sourcemap: "external",
		sourcesContent: false,
	});
	const isPlain =
		Object.entries(metafile.inputs).every(
			([path, { format }]) => !path.startsWith("../") && format !== "cjs" && /\.m?js$/.test(path),
		) &&
		Object.values(metafile.inputs).every(({ imports }) => imports.every(({ kind }) => kind === "import-statement")) &&
		Object.values(metafile.outputs).every(({ imports }) => imports.every((it) => !it.external || isBuiltin(it.path)));
	const looksAround = outputFiles.some(
		({ path, text }) =>
			path.endsWith(".mjs") &&
			(text.includes("__require") || tools.lexer.parse(text)[0].some(({ type }) => /dynamic|meta/.test(type))),
	);
	if (warnings.length || !isPlain || looksAround) throw new Error("it may depend on where its files are");
	for (const { path, text } of outputFiles) pack.addFile(`${place}/${relative(folder, path)}`, text);
	for (const [path, { entryPoint }] of Object.entries(metafile.outputs)) {
		if (path.endsWith(".map")) continue;
		const [original, joined] = [relative(tree, join(folder, path)), `${place}/${path}`];
		pack.add(joined, {}, { mappedFrom: original });
		if (entryPoint) pack.add(relative(tree, join(folder, entryPoint)), {}, { mayRunInNode: true, joined });
	}
}

/** List what a library's exported files import. Those must do nothing else, and be the only ways in.
 * @param {Tools} tools @param {string} folder */
function innerFiles({ lexer }, folder) {
	/** @param {any} target @returns {string[]} */
	const paths = (target) => (typeof target === "string" ? [target] : Object.values(target ?? {}).flatMap(paths));
	const { exports } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
	const exported = paths(exports).filter((path) => !/\.(json|d\.[cm]?ts)$/.test(path));
	if (!exported.length) throw new Error("any of its files may be imported");
	const files = new Set(exported.map((path) => join(folder, path)));
	const inner = [...files].flatMap((file) => {
		const [imports, , isFacade] = lexer.parse(readFileSync(file, "utf8").replace(/^export default \w+;$/m, ""));
		if (!isFacade) throw new Error("an exported file has code of its own");
		return imports.flatMap(({ specifier }) => (specifier?.startsWith(".") ? join(file, "..", specifier) : []));
	});
	return [...new Set(inner)].filter((file) => !files.has(file)).sort();
}
