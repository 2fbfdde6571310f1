// Finding each module of the store once. Node looks on the disk again for every file that imports it.

/** @import { ResolveFnOutput, ResolveHookSync } from "node:module" */

const IN_STORE = /\/store\/v\d+\/trees\/[0-9a-f]{64}\//; // where code does not change
/** @type {Map<string, ResolveFnOutput>} */
const found = new Map();

/** @type {ResolveHookSync} */
export function resolveOnce(specifier, context, next) {
	const { parentURL = "", conditions } = context;
	if (!IN_STORE.test(parentURL)) return next(specifier, context);
	const folder = parentURL.slice(0, parentURL.lastIndexOf("/"));
	const key = `${[...conditions]} ${specifier.startsWith(".") ? new URL(specifier, parentURL) : `${folder} ${specifier}`}`;
	let result = found.get(key);
	if (!result) {
		result = { ...next(specifier, context), importAttributes: undefined, shortCircuit: true };
		found.set(key, result);
	}
	return result;
}
