// Pi's own libraries, as the bridge uses them.
import { importExtensionsWith, inner, provided } from "./lazy.mjs";
import { importFactory } from "./loader.mjs";
import { proxyFetch, proxyTheRest } from "./proxy.mjs";
import { setup } from "./setup.mjs";
import { watching } from "./surroundings.mjs";

/** @import { Extension, ExtensionAPI } from "@earendil-works/pi-coding-agent" */

/** @type {typeof import("@earendil-works/pi-coding-agent")} */
export const pi = /** @type {any} */ (provided["@earendil-works/pi-coding-agent"]);
/** @type {typeof import("@earendil-works/pi-tui")} */
export const tui = /** @type {any} */ (provided["@earendil-works/pi-tui"]);

// The extensions of a child agent get these same libraries, and what was compiled.
importExtensionsWith(async (file) => {
	const factory = await importFactory(inner("utils/paths.js").canonicalizePath(file));
	return typeof factory === "function" ? factory : undefined;
});

if (Object.keys(process.env).some((name) => /^https?_proxy$/i.test(name))) {
	proxyFetch();
	if (setup.confined) proxyTheRest();
}

const bus = pi.createEventBus();
/** @type {Promise<unknown>} */
let turn = Promise.resolve();

/** Load an extension, after those that were asked for before it.
 * @param {string} file @param {(api: ExtensionAPI) => ExtensionAPI} adapt gives the API that it is to see */
export function enter(file, adapt) {
	const { loadExtensionFromFactory } = inner("core/extensions/loader.js");
	const runtime = pi.createExtensionRuntime();
	/** @param {ExtensionAPI} api */
	const load = (api) =>
		watching(async () => {
			const factory = await importFactory(file);
			if (typeof factory !== "function") throw new Error("its default export is not a function");
			await factory(adapt(api));
		});
	const result = turn.then(async () => {
		/** @type {Extension} */
		const extension = await loadExtensionFromFactory(load, setup.cwd, bus, runtime, file);
		return { extension, runtime };
	});
	turn = result.catch(() => {});
	return result;
}
