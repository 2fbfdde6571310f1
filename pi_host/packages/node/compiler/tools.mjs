// The programs that compiling needs. All are pinned with Pi's libraries, and lie among them.
import { createRequire } from "node:module";
import { dirname, extname, join } from "node:path";
import { fileURLToPath } from "node:url";

/**
 * @typedef {{
 *   esbuild: typeof import("esbuild"),
 *   lexer: typeof import("es-module-lexer"),
 *   resolve: (specifier: string, importer: string) => string | undefined,
 * }} Tools
 */

/** @param {string} libraries @returns {Promise<Tools>} */
export async function loadTools(libraries) {
	const require = createRequire(join(libraries, "tools"));
	const lexer = require("es-module-lexer");
	await lexer.init();
	const { createJiti } = require("jiti");
	/** @type {Map<string, string | undefined>} */
	const found = new Map();
	return {
		esbuild: require("esbuild"),
		lexer,
		/** Find a file as jiti, which is Pi's loader, would. */
		resolve(specifier, importer) {
			const key = `${dirname(importer)}/*${extname(importer)} ${specifier}`;
			if (!found.has(key)) {
				const url = createJiti(importer, { fsCache: false }).esmResolve(specifier, { try: true });
				found.set(key, String(url).startsWith("file:") ? fileURLToPath(String(url)) : undefined);
			}
			return found.get(key);
		},
	};
}
