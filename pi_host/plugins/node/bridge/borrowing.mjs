// The user's models, for confined code. Pi's library gets a stand-in for each key, and the host sends the requests.
// This is the same in the worker and in each Node that it starts, so it serves a question and a child agent alike.
import { patchModels } from "./patching.mjs";
import { Reply, requestFor } from "./replies.mjs";

/** @import { Message, Parent } from "./holding.mjs" */
/** @typedef {{models: Message[], providers: string[], usual: Message | null}} Offer What the host has keys for. */
/** @typedef {{mayAsk: boolean, credentials: string[]}} Grant Whether it has `agent=model`, and the keys that it has. */

const STAND_IN = "kept-by-pi-host";
const USERS_FILE = /\/\.pi\/agent\/(auth|models)\.json$/;
/** @type {Offer} */
let offer = { models: [], providers: [], usual: null };

/** Call this before any of Pi's library is imported. @param {Parent} parent @param {Grant} grant */
export function borrowModels(parent, grant) {
	const learn = async () => {
		offer = await parent.ask("child_models", {}).catch(() => offer);
	};
	/** @param {Message} model @param {Message} context @param {Message} [options] */
	const throughHost = (model, context, options) =>
		fromHost(parent, requestFor(model, context, options), options?.signal);

	/** One of the host's providers, in place of the library's own if it has one. @param {string} id @param {any} own */
	function provider(id, own) {
		const named = offer.models.filter((model) => model.provider === id);
		const others = (own?.getModels() ?? []).filter(
			(/** @type {Message} */ it) => !named.some(({ id }) => id === it.id),
		);
		/** @param {Message} asked */
		async function resolve(asked) {
			if (asked.credential?.key) return { auth: { apiKey: asked.credential.key }, source: "stored credential" };
			const granted = grant.mayAsk ? undefined : await own?.auth.apiKey?.resolve(asked);
			return granted ?? { auth: { apiKey: STAND_IN }, source: "pi-host" };
		}
		/** @param {string} method @returns {typeof throughHost} */
		const sender = (method) => (model, context, options) => {
			const sendsItself = own && !grant.mayAsk && options?.apiKey !== STAND_IN;
			return sendsItself ? own[method](model, context, options) : throughHost(model, context, options);
		};
		return {
			id,
			name: own?.name ?? id,
			auth: { apiKey: { name: "API key", resolve } },
			getModels: () => [...named, ...others],
			stream: sender("stream"),
			streamSimple: sender("streamSimple"),
		};
	}

	/** Wrap pi-ai's `stream` or `streamSimple`. Code that has a key of its own sends its own request.
	 * @param {Function} send @param {Function} withKeyFromEnvironment @returns {typeof throughHost} */
	const wrapSender = (send, withKeyFromEnvironment) => (model, context, options) => {
		const key = (grant.mayAsk ? options : withKeyFromEnvironment(model, options))?.apiKey;
		if (key === STAND_IN) return throughHost(model, context, options);
		if (key) return send(model, context, options);
		return new Reply(model, options?.signal, async (reply) => {
			await learn();
			const sender = offer.providers.includes(model.provider) ? throughHost : send;
			for await (const event of sender(model, context, options)) reply.push(event);
		});
	};

	patchModels(wrapSender, {
		/** @param {any} Runtime */
		ModelRuntime(Runtime) {
			const { create, prototype } = Runtime;
			const listBuiltIns = prototype.configureRadiusProviders;
			prototype.configureRadiusProviders = function () {
				listBuiltIns.call(this);
				for (const id of offer.providers) this.builtins.set(id, provider(id, this.builtins.get(id)));
			};
			Runtime.create = async (/** @type {Message} */ options = {}) => {
				await learn();
				const isUsers = (/** @type {string | undefined} */ path) => !path || USERS_FILE.test(path);
				return create.call(Runtime, {
					...options,
					credentials: options.credentials ?? (isUsers(options.authPath) ? grantedKeys(parent, grant) : undefined),
					modelsPath: isUsers(options.modelsPath) ? null : options.modelsPath,
					allowModelNetwork: false,
				});
			};
		},

		/** It cannot read the user's settings, which name the default model. @param {any} Settings */
		SettingsManager({ prototype }) {
			const { getDefaultProvider, getDefaultModel } = prototype;
			prototype.getDefaultProvider = function () {
				return getDefaultProvider.call(this) ?? offer.usual?.provider;
			};
			prototype.getDefaultModel = function () {
				return getDefaultModel.call(this) ?? offer.usual?.id;
			};
		},
	});
}

/** Give a `ModelRuntime` the host's providers without waiting. @param {any} runtime @param {Offer} latest */
export function takeOffer(runtime, latest) {
	offer = latest;
	runtime.configureRadiusProviders();
	for (const id of offer.providers) runtime.recomposeProvider(id);
	runtime.updateModelSnapshot();
	for (const id of offer.providers) runtime.markProvisionallyConfigured(id, { configured: true }, "api_key");
}

/** What stands in for auth.json: the keys that were granted by name. @param {Pick<Parent, "ask">} host @param {Grant} grant */
export function grantedKeys(host, { credentials }) {
	/** @param {string} name */
	const read = async (name) => {
		const key = credentials.includes(name) && (await host.ask("credential", { name }).catch(() => ""));
		return key ? { type: /** @type {const} */ ("api_key"), key } : undefined;
	};
	return { read, modify: read, list: async () => [], delete: async () => {} };
}

/** @param {Parent} parent @param {ReturnType<typeof requestFor>} request @param {AbortSignal} [signal] */
function fromHost(parent, { model, params }, signal) {
	return new Reply(model, signal, async (reply) => {
		signal?.throwIfAborted();
		const name = await parent.ask("child_request", params);
		try {
			while (!reply.hasEnded) {
				const events = await parent.ask("child_reply", { name }, signal);
				signal?.throwIfAborted();
				for (const event of events) reply.hear(event);
			}
		} finally {
			if (!reply.hasEnded) parent.ask("child_hang_up", { name }).catch(() => {});
		}
	});
}
