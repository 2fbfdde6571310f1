// Reading models.json for Pi's library. Its own reader takes a tenth of a second to build the file's schema, so that is
// used only for a file that it has not passed before.
import { hash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { keep } from "./kept.mjs";
import { setup } from "./setup.mjs";

/** Return what stands in for the library's `ModelConfig`. @param {(path: string) => Record<string, any>} inner */
export function modelConfig(inner) {
	const read = (/** @type {string} */ path) => inner("core/model-config.js").ModelConfig.load(path);
	return {
		/** @param {string | undefined} given */
		async load(given) {
			const path = given && inner("utils/paths.js").normalizePath(given);
			if (!path) return configOf({});
			let text;
			try {
				text = readFileSync(path, "utf8");
			} catch (error) {
				return /** @type {NodeJS.ErrnoException} */ (error).code === "ENOENT" ? configOf({}) : read(path);
			}
			const mark = `${setup.cache}/passed/${hash("sha256", `${setup.libraries} ${text}`)}`;
			if (existsSync(mark)) {
				const json = inner("utils/json.js").stripJsonComments(inner("utils/text.js").stripBom(text));
				return configOf(JSON.parse(json).providers);
			}
			const config = await read(path);
			if (!config.getError() && readFileSync(path, "utf8") === text) keep(mark, "");
			return config;
		},
	};
}

/** Return a `ModelConfig` of providers that need no check. @param {Record<string, unknown>} providers */
export function configOf(providers) {
	return {
		getProvider: (/** @type {string} */ id) => (Object.hasOwn(providers, id) ? providers[id] : undefined),
		getProviderIds: () => Object.keys(providers),
		getError: () => undefined,
	};
}
