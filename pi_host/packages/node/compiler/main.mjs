// Compile Pi's libraries, or packages that import them. It reads their code, and runs none of it.
// Its input is JSON: the `libraries` folder, and `jobs`, each with a `tree`, the files to start from and an `output`.
import { readFileSync } from "node:fs";
import { compileLibrary } from "./library.mjs";
import { compilePackage } from "./package.mjs";
import { loadTools } from "./tools.mjs";

/** @type {{libraries: string, jobs: {tree: string, entries: string[] | null, output: string}[]}} */
const { libraries, jobs } = JSON.parse(readFileSync(0, "utf8"));
const tools = await loadTools(libraries);
await Promise.all(
	jobs.map(async ({ tree, entries, output }) => {
		const pack = await (entries ? compilePackage(tools, tree, entries) : compileLibrary(tools, tree));
		pack.write(output);
	}),
);
