// Sending requests through the proxy, as in Pi. In a sandbox, that is the only way out.
// undici takes longer to load than all the rest of a worker, so that waits until something of it is used.
import { syncBuiltinESMExports } from "node:module";
import { requireLibrary } from "./lazy.mjs";

const GLOBALS = "fetch Headers Response Request FormData WebSocket CloseEvent ErrorEvent MessageEvent EventSource";

/** Have `fetch`, and every copy of undici, use the proxy that the variables name. */
export function proxyFetch() {
	const { http_proxy, HTTP_PROXY, https_proxy, HTTPS_PROXY } = process.env;
	const proxies = { httpProxy: http_proxy ?? HTTP_PROXY, httpsProxy: https_proxy ?? HTTPS_PROXY };
	const agent = once(() => new (requireLibrary("undici").EnvHttpProxyAgent)(proxies));
	const olderAgent = once(() => new (requireLibrary("undici").Dispatcher1Wrapper)(agent()));
	Reflect.set(globalThis, Symbol.for("undici.globalDispatcher.2"), standIn(agent));
	Reflect.set(globalThis, Symbol.for("undici.globalDispatcher.1"), standIn(olderAgent));
	for (const name of GLOBALS.split(" ")) {
		/** @param {unknown} value */
		const set = (value) => Object.defineProperty(globalThis, name, { value, writable: true });
		const get = () => Reflect.get(set(requireLibrary("undici")[name]), name);
		Reflect.deleteProperty(globalThis, name); // or Node would first load its own undici, for the old value
		Object.defineProperty(globalThis, name, { configurable: true, get, set });
	}
}

/** Do for `http`, `https`, threads and child processes what NODE_USE_ENV_PROXY would, had Node started with it.
 * Then it would have loaded its own undici first. */
export function proxyTheRest() {
	process.env.NODE_USE_ENV_PROXY = "1";
	for (const module of [requireLibrary("node:http"), requireLibrary("node:https")]) {
		module.globalAgent = new module.Agent({ ...module.globalAgent.options, proxyEnv: { ...process.env } });
	}
	const threads = requireLibrary("node:worker_threads");
	threads.Worker = new Proxy(threads.Worker, {
		// A thread that is given its variables reads Node's options from them.
		construct: (Worker, [file, options], kind) =>
			Reflect.construct(Worker, [file, { ...options, env: options?.env ?? { ...process.env } }], kind),
	});
	syncBuiltinESMExports();
}

/** @template T @param {() => T} make */
function once(make) {
	/** @type {T | undefined} */
	let made;
	return () => {
		made ??= make();
		return made;
	};
}

/** An object that passes all on to one that is made at first use. @param {() => object} real */
function standIn(real) {
	return new Proxy(
		{},
		{
			get(_, name) {
				const value = Reflect.get(real(), name);
				return typeof value === "function" ? value.bind(real()) : value;
			},
		},
	);
}
