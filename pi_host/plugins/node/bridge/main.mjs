// The worker's program for TypeScript extensions. Its one argument is its setup, as JSON.
// Node compiles all of a module's imports before it runs any, so this one only makes the rest quick to load.
import { enableCompileCache, registerHooks } from "node:module";
import { setup } from "./setup.mjs";

const BRIDGE = new URL(".", import.meta.url).href;

enableCompileCache(`${setup.cache}/v8`);
const withoutSearching = registerHooks({
	resolve(specifier, context, next) {
		if (!context.parentURL?.startsWith(BRIDGE) || !/^\.\/\w+\.mjs$/.test(specifier)) return next(specifier, context);
		return { url: BRIDGE + specifier.slice(2), format: "module", shortCircuit: true };
	},
});
await import("./worker.mjs");
withoutSearching.deregister();
