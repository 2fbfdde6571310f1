// The host's events as Pi's handlers expect them, and what those return or change as the host's answers.
import { lendConversation } from "./conversation.mjs";
import { pi } from "./library.mjs";

/** @import { Message } from "./channel.mjs" */
/** @import { Instance } from "./instance.mjs" */

/** @type {Record<string, string>} */
const CHANGED_IN_PLACE = {
	tool_call: "input",
	before_provider_headers: "headers",
	before_provider_request: "payload",
};
/** @type {WeakMap<Function, Message>} The reply that each handler of `message_update` has heard so far. */
const replies = new WeakMap();

/** @param {Instance} instance @param {string} name @param {Message} heard
 * @param {string[]} answers the keys that the host takes @param {AbortSignal} signal */
export async function hear(instance, name, heard, answers, signal) {
	const handler = instance.handlers.get(name);
	if (!handler && heard.type === "tool_call" && !instance.everHad.has(name)) {
		throw new Error("it was lost when its process started again. To go on without it: /reload");
	}
	if (!handler) return undefined;
	const ctx = instance.loaded.runner.createContext();
	const event = Object.fromEntries(Object.entries(heard).filter(([, value]) => value !== null));
	const abridge = lendConversation(heard, event);
	const field = CHANGED_IN_PLACE[event.type];
	const before = field && JSON.stringify(event[field]);
	const finish = complete(event, { instance, handler, ctx, signal });
	const returned = await handler(event, ctx);
	const answer = await finish(typeof returned === "object" && returned ? { ...returned } : {});
	if (field && answer[field] === undefined && JSON.stringify(event[field]) !== before) answer[field] = event[field];
	for (const [key, value] of Object.entries(answer)) {
		if (answers.includes(key)) continue;
		if (value && answers.length) instance.host.lacks(`${key} in the answer to ${event.type}`);
		delete answer[key];
	}
	const abridged = abridge(answer);
	return Object.keys(abridged).length ? abridged : undefined;
}

/** Add what Pi's event has and the host's lacks. Returns what to make of the answer.
 * @param {Message} event
 * @param {{instance: Instance, handler: Function, ctx: any, signal: AbortSignal}} about
 * @returns {(answer: Message) => Message | Promise<Message>} */
function complete(event, { instance: { host }, handler, ctx, signal }) {
	switch (event.type) {
		case "turn_start":
		case "turn_end":
			Object.assign(event, { turnIndex: host.read("status").turn, timestamp: Date.now() });
			break;
		case "message_update":
			event.message = event.assistantMessageEvent.partial = soFar(handler, event, ctx);
			break;
		case "session_before_compact": {
			const fileOps = { read: new Set(), written: new Set(), edited: new Set() };
			const rest = { turnPrefixMessages: [], isSplitTurn: false, fileOps, settings: pi.DEFAULT_COMPACTION_SETTINGS };
			event.preparation = {
				...rest,
				...event.preparation,
				previousSummary: event.preparation.previousSummary ?? undefined,
			};
			Object.assign(event, { signal, branchEntries: ctx.sessionManager.getBranch() });
			break;
		}
		case "session_before_tree":
			event.signal = signal;
			break;
		case "before_provider_request":
			return (answer) => (Object.keys(answer).length ? { payload: answer } : {});
		case "user_bash":
			return ({ operations, ...answer }) => (operations ? shell(operations, event, signal) : answer);
		case "before_agent_start":
			return startOptions(event, host, ctx);
	}
	return (answer) => answer;
}

/** @param {Function} handler @param {Message} event @param {any} ctx */
function soFar(handler, { assistantMessageEvent: { type, contentIndex, delta, id, toolName, toolCall }, usage }, ctx) {
	let reply = replies.get(handler);
	if (!reply || (type.endsWith("_start") && contentIndex === 0)) {
		const { api, provider, id: model } = ctx.model ?? {};
		reply = { role: "assistant", content: [], api, provider, model, stopReason: "pending", timestamp: Date.now() };
		replies.set(handler, reply);
	}
	const kind = type.split("_")[0];
	const blank =
		kind === "toolcall" ? { type: "toolCall", id, name: toolName, arguments: {} } : { type: kind, [kind]: "" };
	reply.content[contentIndex] = toolCall ?? reply.content[contentIndex] ?? blank;
	if (delta && kind !== "toolcall") reply.content[contentIndex][kind] += delta;
	return Object.assign(reply, { usage });
}

/** @param {import("@earendil-works/pi-coding-agent").BashOperations} operations
 * @param {Message} event @param {AbortSignal} signal */
async function shell(operations, { command, cwd }, signal) {
	/** @type {Buffer[]} */
	const output = [];
	const { exitCode } = await operations.exec(command, cwd, { onData: (data) => output.push(data), signal });
	return { result: { output: pi.truncateTail(Buffer.concat(output).toString()).content, exitCode } };
}

/** What a handler adds to `systemPromptOptions` goes at the end of the host's prompt.
 * @param {Message} event @param {Instance["host"]} host @param {any} ctx @returns {(answer: Message) => Message} */
function startOptions(event, host, ctx) {
	const given = host.read("system_prompt").options;
	const options = structuredClone(given);
	Object.assign(event, { messageType: event.message ? "custom" : "user", systemPromptOptions: options });
	Object.defineProperty(ctx, "getSystemPrompt", { value: () => event.systemPrompt });
	return (answer) => {
		const changed = Object.keys(options).filter((key) => JSON.stringify(options[key]) !== JSON.stringify(given[key]));
		/** @type {Record<string, () => unknown[]>} */
		const additions = {
			appendSystemPrompt: () => [options.appendSystemPrompt.replace(given.appendSystemPrompt, "").trim()],
			promptGuidelines: () => options.promptGuidelines.map((/** @type {string} */ rule) => `- ${rule}`),
			sections: () => Object.entries(options.sections).map(([name, text]) => `<${name}>\n${text}\n</${name}>`),
		};
		if (changed.includes("selectedTools")) host.tell("set_active_tools", { names: options.selectedTools });
		for (const key of changed) {
			if (![...Object.keys(additions), "selectedTools", "forceSystemPrompt"].includes(key)) {
				host.lacks(`changing systemPromptOptions.${key}`);
			}
		}
		const added = changed.flatMap((key) => additions[key]?.() ?? []);
		const extended = added.length ? [event.systemPrompt, ...added].join("\n\n") : undefined;
		return { ...answer, systemPrompt: answer.systemPrompt ?? options.forceSystemPrompt ?? extended };
	};
}
