// The modules that Pi gives to every extension, by the names that they are imported under.
// Each stands for what Pi's own loader imports under the name on the right.

const AI = "./pi-ai-extension-view.js";
const PI = {
	"pi-coding-agent": "../../index.js",
	"pi-agent-core": "@earendil-works/pi-agent-core",
	"pi-tui": "@earendil-works/pi-tui",
	"pi-ai": AI,
	"pi-ai/compat": AI,
	"pi-ai/models": "@earendil-works/pi-ai/models",
	"pi-ai/oauth": "@earendil-works/pi-ai/oauth",
	"pi-ai/providers/all": "@earendil-works/pi-ai/providers/all",
};

export const PIS_LOADER = "node_modules/@earendil-works/pi-coding-agent/dist/core/extensions/loader.js";

/** @type {Map<string, string>} */
export const PROVIDED = new Map();
for (const [name, module] of Object.entries(PI)) {
	PROVIDED.set(`@earendil-works/${name}`, module).set(`@mariozechner/${name}`, module);
}
for (const name of ["typebox", "typebox/compile", "typebox/value"]) {
	PROVIDED.set(name, name).set(`@sinclair/${name}`, name);
}
