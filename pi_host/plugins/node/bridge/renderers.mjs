// An extension's look for calls, results, messages and entries: lines, both folded and unfolded.
import { pi } from "./library.mjs";
import { theme } from "./look.mjs";
import { setup } from "./setup.mjs";

/** @import { Extension, ToolDefinition } from "@earendil-works/pi-coding-agent" */
/** @import { Message } from "./channel.mjs" */
/** @import { Instance } from "./instance.mjs" */
/** @typedef {Pick<ToolDefinition, "renderCall" | "renderResult">} Renderers */

const hints = () => ({ keyText: pi.keyText, keyHint: pi.keyHint, outputPad: 0 });
const MAX_CALLS = 1000; // far more than are ever under way
/** @type {Record<string, (cwd: string) => any>} */
const BUILT_IN = {
	read: (cwd) => pi.createReadToolDefinition(cwd),
	bash: (cwd) => pi.createBashToolDefinition(cwd),
	edit: (cwd) => pi.createEditToolDefinition(cwd),
	write: (cwd) => pi.createWriteToolDefinition(cwd),
	grep: (cwd) => pi.createGrepToolDefinition(cwd),
	find: (cwd) => pi.createFindToolDefinition(cwd),
	ls: (cwd) => pi.createLsToolDefinition(cwd),
};
/** @type {Map<string, {args: unknown, state: object}>} From a call, for its result. */
const calls = new Map();

/** Return what an extension's resolvers choose for a tool, unless that is only what it would have anyway.
 * @param {Instance} instance @param {string} name @returns {Renderers | undefined} */
export function resolveRenderers(instance, name) {
	const registered = instance.neighbours.flatMap((each) => each.loaded.extension.tools.get(name)?.definition ?? []);
	const usual = registered[0] ?? (Object.hasOwn(BUILT_IN, name) ? BUILT_IN[name]?.(setup.cwd) : undefined);
	const resolvers = instance.loaded.extension.toolRenderers ?? [];
	/** @param {number} place @returns {Renderers | undefined} */
	const from = (place) => (resolvers[place] ? resolvers[place](name, () => from(place + 1)) : usual);
	const chosen = from(0);
	return chosen === usual ? undefined : chosen;
}

/** @param {Renderers | undefined} tool @param {Message} payload */
export function renderCall(tool, { arguments: args, id, width }) {
	calls.set(id, { args, state: {} });
	if (calls.size > MAX_CALLS) calls.delete(calls.keys().next().value ?? "");
	return drawn(width, (expanded) => tool?.renderCall?.(args, theme, context(id, { expanded })));
}

/** @param {Renderers | undefined} tool @param {Message} payload */
export function renderResult(tool, { message, width, partial: isPartial }) {
	const { toolCallId, isError = false, durationMs } = message;
	const look = drawn(width, (expanded) => {
		const about = context(toolCallId, { expanded, isError, isPartial, durationMs });
		return tool?.renderResult?.(message, { expanded, isPartial }, theme, about);
	});
	if (look && !isPartial) calls.delete(toolCallId);
	return look;
}

/** @param {Extension} extension @param {string} name @param {Message} payload */
export function renderMessage(extension, name, { message, width }) {
	const render = extension.messageRenderers.get(name) ?? extension.entryRenderers?.get(message.customType);
	return drawn(width, (expanded) => render?.(message, { ...hints(), expanded }, theme));
}

/** @param {string} toolCallId @param {Message} more @returns {any} */
function context(toolCallId, more) {
	const stage = { executionStarted: true, argsComplete: true, isPartial: false, isError: false };
	const call = calls.get(toolCallId) ?? { args: {}, state: {} };
	return { ...hints(), ...stage, ...call, toolCallId, cwd: setup.cwd, showImages: false, invalidate() {}, ...more };
}

/** @param {number} width @param {(expanded: boolean) => import("@earendil-works/pi-tui").Component | undefined} make */
function drawn(width, make) {
	const lines = make(false)?.render(width);
	return lines && { lines, expanded: make(true)?.render(width) ?? lines };
}
