// A request to a model and its reply, between the shapes of Pi's library and those of the host.

/** @import { Message } from "./holding.mjs" */

const NO_COST = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 };
const LEVELS = ["minimal", "low", "medium", "high", "xhigh", "max"];

/** A model's message that says nothing. @param {Message} model */
export function blank({ api, provider, id }) {
	const usage = { ...NO_COST, totalTokens: 0, cost: { ...NO_COST, total: 0 } };
	return { role: "assistant", content: [], api, provider, model: id, usage, stopReason: "stop", timestamp: Date.now() };
}

/** Return the parameters of `child_request`. Of the model only its name is sent, and of the options no address or header.
 * @param {Message} model @param {Message} context @param {Message} options */
export function requestFor(model, context, options = {}) {
	const texts = [context.systemPrompt];
	const sections = {};
	const tools = new Map((context.tools ?? []).map((/** @type {Message} */ tool) => [tool.name, tool]));
	const messages = [];
	for (const message of context.messages) {
		if (message.role !== "system") {
			messages.push(message.role === "assistant" ? { ...blank(model), ...message } : message);
			continue;
		}
		const { content } = message;
		texts.push(typeof content === "string" ? content : content.map((/** @type {Message} */ it) => it.text).join("\n"));
		Object.assign(sections, message.sections);
		for (const tool of message.toolsRemoved ?? []) tools.delete(tool.name);
		for (const tool of message.toolsAdded ?? []) tools.set(tool.name, tool);
	}
	const params = {
		provider: model.provider,
		model: model.id,
		system: [...texts, ...Object.values(sections)].filter(Boolean).join("\n\n"),
		messages,
		tools: [...tools.values()].map(({ name, description = "", parameters }) => ({ name, description, parameters })),
		thinking: [options.reasoning, options.reasoningEffort].find((level) => LEVELS.includes(level)) ?? "off",
		max_tokens: Math.floor(options.maxTokens) || null,
		conversation: options.sessionId ?? "",
	};
	return { model, params };
}

/** A stream of events as pi-ai gives one. It never throws: a failure is its last event. */
export class Reply {
	hasEnded = false;
	/** @type {Message} */
	#message;
	/** @type {Message[]} */
	#events = [];
	/** @type {PromiseWithResolvers<void>} */
	#news = Promise.withResolvers();
	/** @type {PromiseWithResolvers<Message>} */
	#result = Promise.withResolvers();

	/** @param {Message} model @param {AbortSignal | undefined} signal @param {(reply: Reply) => Promise<void>} fill */
	constructor(model, signal, fill) {
		this.#message = blank(model);
		fill(this).catch((error) => {
			const reason = signal?.aborted ? "aborted" : "error";
			const errorMessage = signal?.aborted ? "Request was aborted" : error.message;
			this.push({ type: "error", reason, error: { ...this.#message, stopReason: reason, errorMessage } });
		});
	}

	/** Add an event of pi-ai's. @param {Message} event */
	push(event) {
		if (this.hasEnded) return;
		this.#events.push(event);
		this.hasEnded = event.type === "done" || event.type === "error";
		if (this.hasEnded) this.#result.resolve(event.message ?? event.error);
		this.#news.resolve();
		this.#news = Promise.withResolvers();
	}

	/** Add an event of the host's, which lacks the message so far. @param {Message} event */
	hear({ message, ...event }) {
		const partial = Object.assign(this.#message, message);
		const { type, contentIndex: place } = event;
		if (type === "done") return this.push({ type, reason: partial.stopReason, message: partial });
		if (type === "error") return this.push({ type, reason: partial.stopReason, error: partial });
		if (type === "usage") return void Object.assign(partial, { usage: event.usage });
		const [kind, step] = type.split("_");
		if (type === "toolcall_start")
			partial.content[place] = { type: "toolCall", id: event.id, name: event.toolName, arguments: {} };
		else if (type === "toolcall_end") partial.content[place] = event.toolCall;
		else if (step === "start") partial.content[place] = { type: kind, [kind]: "" };
		else if (step === "delta" && kind !== "toolcall") partial.content[place][kind] += event.delta;
		this.push({ ...event, partial });
	}

	result() {
		return this.#result.promise;
	}

	async *[Symbol.asyncIterator]() {
		while (this.#events.length || !this.hasEnded) {
			if (this.#events.length) yield* this.#events.splice(0);
			else await this.#news.promise;
		}
	}
}
