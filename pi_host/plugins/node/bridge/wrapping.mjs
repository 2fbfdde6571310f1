// Wrapping Node's own functions, for the modules that watch or redirect a confined extension's calls.
import { constants } from "node:fs";

/** The wrapper may change the arguments in place before it makes the call.
 * @param {object} owner @param {string} name @param {(call: () => any, given: any[]) => unknown} wrapper */
export function around(owner, name, wrapper) {
	const original = Reflect.get(owner, name);
	if (typeof original !== "function") return;
	/** @type {ProxyHandler<Function>} */
	const handler = { apply: (target, self, given) => wrapper(() => Reflect.apply(target, self, given), given) };
	Reflect.set(owner, name, new Proxy(original, handler));
}

/** Say whether these flags of `open` allow writing. @param {unknown} flags */
export function writes(flags) {
	if (typeof flags === "number") return Boolean(flags & (constants.O_WRONLY | constants.O_RDWR));
	return typeof flags === "string" && /[wa+]/.test(flags);
}
