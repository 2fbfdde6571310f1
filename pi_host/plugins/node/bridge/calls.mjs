// Running what an extension declared, for the host.
import { hear } from "./hooks.mjs";
import { followLook } from "./look.mjs";
import { callProvider } from "./models.mjs";
import { renderCall, renderMessage, renderResult, resolveRenderers } from "./renderers.mjs";

/** @import { Message } from "./channel.mjs" */
/** @import { Instance } from "./instance.mjs" */

/** @param {Instance} instance @param {Message} call @param {AbortSignal} signal */
export async function run(instance, { kind, name, payload, facts, answers }, signal) {
	const { extension, runner } = instance.loaded;
	/** @template T @param {T | undefined} thing */
	const still = (thing) => {
		if (!thing) throw new Error(`it no longer has ${name} among its ${kind}`);
		return thing;
	};
	const tool = () => still(extension.tools.get(name)).definition;
	const renderers = () => (payload.tool ? resolveRenderers(instance, payload.tool) : tool());
	if (facts.mode === "tui" && payload.event?.type !== "message_update") followLook(instance.host);
	switch (kind) {
		case "hooks":
			return hear(instance, name, payload.event, answers, signal);
		case "tools": {
			const update = (/** @type {Message} */ progress) =>
				instance.host.tell("update", { progress: resultOf(progress) });
			const id = facts.tool_call_id;
			return resultOf(await tool().execute(id, payload, signal, update, runner.createToolContext(id, signal)));
		}
		case "prepare":
			return tool().prepareArguments?.(payload);
		case "locate":
			return tool().directCallError?.(payload.name, loadout(instance, payload));
		case "commands":
			return void (await still(extension.commands.get(name)).handler(payload.args, runner.createCommandContext()));
		case "shortcuts":
			return void (await still(extension.shortcuts.get(name)).handler(runner.createContext()));
		case "complete": {
			const items = await still(extension.commands.get(name)).getArgumentCompletions?.(payload.args);
			return Object.fromEntries((items ?? []).map((item) => [item.value, item.description ?? ""]));
		}
		case "event":
			return instance.bus.hear(name, payload.data ?? undefined);
		case "route":
			return instance.providers.route(payload, signal);
		case "suggest":
			return instance.ui.completion.suggest(payload, signal);
		case "accept":
			return instance.ui.completion.accept(payload);
		case "transform":
			return extension.markdownTransformer?.transformer(payload.text, payload.about);
		case "render_call":
			return renderCall(renderers(), payload);
		case "render_result":
			return renderResult(renderers(), payload);
		default:
			return renderMessage(extension, name, payload);
	}
}

/** @param {Instance} instance @param {Message} call @param {AbortSignal} signal */
export function stream(instance, { name, payload }, signal) {
	return callProvider(instance.host, name, payload, signal);
}

/** The session's tools, as `directCallError` is shown them.
 * @param {Instance} instance @param {Message} names @returns {any} */
function loadout({ host, loaded }, { declared, callable }) {
	/** @type {Message[]} */
	const registered = host.readOr("tools", []);
	const own = (/** @type {string} */ name) => loaded.extension.tools.get(name)?.definition;
	return {
		registered,
		declared: registered.filter((tool) => declared.includes(tool.name)),
		callable: registered.filter((tool) => callable.includes(tool.name)),
		getExposure: (/** @type {string} */ name) => own(name)?.exposure ?? "direct",
		getNamespace: (/** @type {string} */ name) => own(name)?.namespace,
		getPromptGuidelines: (/** @type {string} */ name) => own(name)?.promptGuidelines ?? [],
	};
}

/** @param {Message | undefined} result */
function resultOf({ content, details, structuredContent, isError, usage, terminate } = {}) {
	return { content: content ?? [], details, structuredContent, isError, usage, terminate };
}
