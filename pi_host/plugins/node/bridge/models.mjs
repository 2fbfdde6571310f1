// `ctx.modelRegistry`, which is Pi's own, and the providers that extensions register in it.
import { grantedKeys, takeOffer } from "./borrowing.mjs";
import { inner, provided } from "./lazy.mjs";
import { pi } from "./library.mjs";
import { configOf } from "./model_file.mjs";
import { setup } from "./setup.mjs";

/** @import { ModelRegistry, ModelRuntime } from "@earendil-works/pi-coding-agent" */
/** @import { Grant } from "./borrowing.mjs" */
/** @import { Host, Message } from "./channel.mjs" */

/** With full access it needs no host, so it is made while that gets ready. */
const creating = setup.grant ? undefined : pi.ModelRuntime.create({});
await creating?.catch(() => {}); // each extension's load reports it
/** @type {ModelRuntime} A confined worker makes it at first use, which comes before any provider is registered. */
let runtime;

/** @param {Host} host @param {() => Message | undefined} inUse gives the session's model, once there is a session */
export async function registry(host, inUse) {
	if (creating) runtime = await creating;
	const models = new pi.ModelRegistry(runtime);
	if (setup.grant) borrowAtFirstUse(models, host, setup.grant, inUse);
	const { find, getApiKeyAndHeaders } = pi.ModelRegistry.prototype;
	// The host has models and keys that Pi's files do not: those of Python providers, and of --api-key.
	models.find = (provider, id) => {
		const current = () => [host.read("status").model].find((it) => it?.provider === provider && it.id === id);
		return find.call(models, provider, id) ?? current();
	};
	models.getApiKeyAndHeaders = async (model) => {
		const found = await getApiKeyAndHeaders.call(models, model);
		if ((found.ok && found.apiKey) || setup.grant) return found;
		const apiKey = await host.ask("credential", { name: model.provider }).catch(() => undefined);
		return apiKey ? { ok: true, apiKey } : found;
	};
	return models;
}

/** Give a confined extension's registry the host's models when it is used: most never are, and it is slow to make.
 * @param {ModelRegistry} models @param {Host} host @param {Grant} grant @param {() => Message | undefined} inUse */
function borrowAtFirstUse(models, host, grant, inUse) {
	let learntWith = "";
	const get = () => {
		runtime ??= runtimeWithoutFiles(grantedKeys(host, grant));
		const model = inUse(); // a change of it may follow a sign-in
		if (model && learntWith !== `${model.provider}/${model.id}`) {
			takeOffer(runtime, host.read("child_models"));
			learntWith = `${model.provider}/${model.id}`;
		}
		return runtime;
	};
	Object.defineProperty(models, "runtime", { get });
}

/** Do what `ModelRuntime.create` does, without waiting. @param {object} keys @returns {ModelRuntime} */
function runtimeWithoutFiles(keys) {
	const credentials = new (inner("core/runtime-credentials.js").RuntimeCredentials)(keys);
	const store = new (inner("core/models-store.js").InMemoryCodingAgentModelsStore)();
	const providers = provided["@earendil-works/pi-ai/providers/all"]?.builtinProviders();
	return Reflect.construct(pi.ModelRuntime, [credentials, configOf({}), undefined, store, providers, false]);
}

export class Providers {
	/** @type {Set<string>} */
	#names = new Set();
	/** @type {Map<string, any>} Virtual models, by provider and id. */
	#virtual = new Map();
	#changed;

	/** @param {() => void} changed */
	constructor(changed) {
		this.#changed = changed;
	}

	/** @param {ModelRegistry} models */
	actions(models) {
		/** @param {string} name */
		const added = (name) => {
			this.#names.add(name);
			this.#changed();
		};
		return {
			registerProvider: (/** @type {string} */ name, /** @type {any} */ config) => {
				models.registerProvider(name, config);
				added(name);
			},
			registerNativeProvider: (/** @type {any} */ provider) => {
				models.registerProvider(provider);
				added(provider.id);
			},
			registerVirtualModel: (/** @type {any} */ definition) => {
				models.registerVirtualModel(definition);
				this.#virtual.set(`${definition.provider}/${definition.id}`, definition);
				this.#changed();
			},
			unregisterVirtualModel: (/** @type {string} */ provider, /** @type {string} */ id) => {
				models.unregisterVirtualModel(provider, id);
				this.#virtual.delete(`${provider}/${id}`);
				this.#changed();
			},
			unregisterProvider: (/** @type {string} */ name) => {
				models.unregisterProvider(name);
				this.#names.delete(name);
				this.#changed();
			},
		};
	}

	/** Find out which of them have their keys. */
	async settle() {
		if (this.#names.size) await runtime.refresh({ allowNetwork: false, providers: [...this.#names] });
	}

	declaredRouters() {
		return this.#virtual.size ? [{ name: "route", on: [...this.#virtual.values()] }] : [];
	}

	/** Have a virtual model choose a real one. @param {Message} asked @param {AbortSignal} signal */
	async route(asked, signal) {
		const request = Object.fromEntries(Object.entries(asked).filter(([, value]) => value !== null));
		const router = this.#virtual.get(`${request.model.provider}/${request.model.id}`);
		const { model, thinkingLevel, state } = await router.route({ ...request, signal });
		return {
			provider: model?.provider,
			id: model?.id,
			thinkingLevel,
			state: state === request.state ? undefined : state,
		};
	}

	declared() {
		return [...this.#names].map((name) => {
			const provider = runtime.getProvider(name);
			const models = runtime
				.getModels(name)
				.filter((model) => model.api !== "pi-virtual")
				.map(({ headers: _, ...model }) => model);
			const apis = [...new Set(models.map((model) => model.api))];
			return {
				name,
				api: apis[0] ?? "",
				baseUrl: provider?.baseUrl ?? models[0]?.baseUrl ?? "",
				models,
				apis,
				lends: [],
				needsKey: !runtime.hasConfiguredAuth(name),
				keyVariables: [],
				enabledBy: [],
				variables: [],
				methods: ["stream", ...(provider?.auth.oauth ? ["login", "refresh"] : [])],
			};
		});
	}
}

/** What `pi_sdk.Provider.call` does.
 * @param {Host} host @param {string} name @param {Message} payload @param {AbortSignal} signal */
export async function* callProvider(host, name, { method, params }, signal) {
	const oauth = runtime.getProvider(name)?.auth.oauth;
	if (method === "stream") yield* reply(host, params, signal);
	else if (method === "login") yield await oauth?.login(signingIn(host, signal));
	else if (method === "refresh") yield await oauth?.refresh(params.credential, signal);
}

/** @param {Host} host @param {Message} request @param {AbortSignal} signal */
async function* reply(host, { model, access, system, messages, tools, thinking, hooks, ...request }, signal) {
	// With a sign-in, the provider makes its own headers and address of the whole entry.
	const isSignedIn = !setup.confined && pi.readStoredCredential(model.provider)?.type === "oauth";
	const options = {
		signal,
		apiKey: isSignedIn ? undefined : (access.apiKey ?? undefined),
		headers: access.headers,
		reasoning: thinking === "off" ? undefined : thinking,
		maxTokens: request.maxTokens,
		sessionId: request.sessionId,
		thinkingBudgets: request.thinkingBudgets,
		maxRetries: 0,
		onPayload: async (/** @type {unknown} */ payload) => {
			const event = { type: "before_provider_request", payload };
			return hooks.includes(event.type) ? (await host.ask("hook", { event })).payload : undefined;
		},
	};
	const whole = { ...runtime.getModel(model.provider, model.id), ...model };
	for await (const event of runtime.streamSimple(whole, { systemPrompt: system, messages, tools }, options)) {
		if (event.type === "done") yield { type: "done", reason: event.reason, message: event.message };
		else if (event.type === "error") yield { type: "error", reason: event.reason, message: event.error };
		else if (event.type === "start") yield { type: "start", message: { ...event.partial, content: [] } };
		else {
			const { partial, ...rest } = event;
			const block = partial.content[event.contentIndex];
			const isCall = event.type === "toolcall_start" && block?.type === "toolCall";
			yield isCall ? { ...rest, id: block.id, toolName: block.name } : rest;
		}
	}
}

/** @param {Host} host @param {AbortSignal} signal
 * @returns {import("@earendil-works/pi-ai").ProviderAuthInteraction} */
function signingIn(host, signal) {
	return {
		signal,
		async prompt(prompt) {
			const title = prompt.message;
			const choices = prompt.type === "select" ? prompt.options : undefined;
			const answer = await (choices
				? host.ask("select", { title, options: choices.map((each) => each.label) }, prompt.signal)
				: host.ask("input", { title, placeholder: "" }, prompt.signal));
			if (answer === undefined) throw new Error("The sign-in was cancelled");
			return choices?.find((each) => each.label === answer)?.id ?? answer;
		},
		notify(event) {
			const lines =
				event.type === "auth_url"
					? ["Open this address to sign in:", event.url, event.instructions]
					: event.type === "device_code"
						? [`Open ${event.verificationUri} and enter the code ${event.userCode}`]
						: [event.message];
			host.tell("notify", { message: lines.filter(Boolean).join("\n"), level: "info" });
		},
	};
}
