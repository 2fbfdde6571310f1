// Holding the agents that an extension starts with Pi's library to the host's guards, policy, sandbox and budget.
// The library has no place for that, so a few of its functions are wrapped.
import { randomUUID } from "node:crypto";
import { basename, dirname, join } from "node:path";
import { patchLibrary } from "./patching.mjs";
import { blank } from "./replies.mjs";

/** @typedef {Record<string, any>} Message */
/**
 * The host, as a child's process reaches it.
 * @typedef {{
 *   state: () => {restricted: boolean, projectTrusted: boolean},
 *   ask: (method: string, params: Message, signal?: AbortSignal) => Promise<any>,
 * }} Parent
 */

/** Call this before any of Pi's library is imported. @param {Parent} parent @param {string} cache a private folder */
export function hold(parent, cache) {
	/** @type {WeakMap<object, string>} The working folder of the session that made each call. */
	const folders = new WeakMap();
	/** @type {WeakMap<Function, string>} A name for each run, by the function that it emits its events to. */
	const runs = new WeakMap();
	/** @type {Set<string>} The extensions that the host runs too. */
	const hosts = new Set();
	const functions = {
		/** @param {Function} execute */
		executePreparedToolCall:
			(execute) =>
			async (/** @type {Message} */ call, /** @type {AbortSignal} */ signal, /** @type {unknown} */ update) => {
				if (!parent.state().restricted) return execute(call, signal, update);
				const about = { name: call.toolCall.name, call_id: call.toolCall.id };
				try {
					const cwd = folders.get(call.toolCall) ?? null;
					const verdict = await parent.ask("child_call", { ...about, arguments: call.args, cwd }, signal);
					if (!verdict) throw new Error("Operation aborted");
					if (verdict.result) return outcome(verdict.result);
					const done = await execute({ ...call, args: verdict.input }, signal, update);
					const result = { ...done.result, content: done.result?.content ?? [], isError: done.isError };
					const revised = await parent.ask("child_result", { ...about, arguments: verdict.input, result });
					return { ...done, ...outcome(revised) };
				} catch (error) {
					return outcome({ content: [{ type: "text", text: describe(error) }], isError: true });
				}
			},

		/** @param {Function} reply */
		streamAssistantResponse:
			(reply) =>
			async (/** @type {any[]} */ ...[context, config, signal, emit, stream]) => {
				if (!parent.state().restricted) return reply(context, config, signal, emit, stream);
				if (!runs.has(emit)) runs.set(emit, randomUUID());
				const about = { child: runs.get(emit), provider: config.model.provider, model: config.model.id };
				const refusal = await parent.ask("child_turn", about).catch(describe);
				if (refusal) return reply(context, config, signal, emit, () => stopped(config.model, refusal));
				const message = await reply(context, config, signal, emit, stream);
				// If the host has gone, the next call or turn is refused.
				await parent.ask("child_usage", { child: about.child, usage: message.usage }).catch(() => {});
				return message;
			},
	};
	const classes = {
		/** @param {any} Session */
		AgentSession({ prototype }) {
			const before = prototype._beforeToolCall;
			/** @param {Message} context @param {unknown[]} rest */
			prototype._beforeToolCall = function (context, ...rest) {
				folders.set(context.toolCall, this._cwd);
				for (const extension of this._extensionRunner.extensions) {
					if (hosts.has(extension.path) && parent.state().restricted) keepFromChanging(extension);
				}
				return before.call(this, context, ...rest);
			};
		},

		/** A child gets the extensions and skills that the host has checked, and downloads none. @param {any} Manager */
		DefaultPackageManager({ prototype }) {
			const { resolve, resolvePackageSources } = prototype;
			/** @param {Message[]} sources @param {unknown[]} rest */
			prototype.resolvePackageSources = function (sources, ...rest) {
				const local = sources.filter(({ pkg }) => this.parseSource(pkg.source ?? pkg).type === "local");
				return resolvePackageSources.call(this, local, ...rest);
			};
			prototype.resolve = async function () {
				const found = await resolve.call(this);
				const ours = await parent.ask("child_resources", {}).catch(() => ({ extensions: [], skills: [] }));
				for (const { path } of ours.extensions) hosts.add(path);
				const builtIn = found.extensions.filter((/** @type {Message} */ each) => each.metadata.source === "builtin");
				return {
					...found,
					extensions: [...ours.extensions.map(resource), ...builtIn],
					skills: ours.skills.map(resource),
				};
			};
		},

		/** Pi's library takes every project for trusted, unless it is told otherwise. @param {any} Settings */
		SettingsManager(Settings) {
			const create = Settings.create;
			Settings.create = (/** @type {any[]} */ ...[cwd, agentDir, options]) =>
				create.call(
					Settings,
					cwd,
					agentDir,
					parent.state().projectTrusted ? options : { ...options, projectTrusted: false },
				);
		},
	};
	patchLibrary(join(cache, "patched"), functions, classes, () => {
		if (parent.state().restricted)
			throw new Error("this version of Pi's library cannot be held to the session's restrictions");
	});
}

/** @type {WeakSet<Function>} */
const keptFromChanging = new WeakSet();

/** The host's copy of an extension changes a child's calls and results. The child's own copy may still block one.
 * @param {{handlers: Map<string, Function[]>}} extension */
function keepFromChanging({ handlers }) {
	for (const type of ["tool_call", "tool_result"]) {
		const wrapped = (handlers.get(type) ?? []).map((handler) => {
			if (keptFromChanging.has(handler)) return handler;
			/** @param {Message} event @param {unknown} ctx */
			const onlyBlocking = async (event, ctx) => {
				const answer = await handler(JSON.parse(JSON.stringify(event)), ctx);
				return answer?.block ? answer : undefined;
			};
			keptFromChanging.add(onlyBlocking);
			return onlyBlocking;
		});
		if (wrapped.length) handlers.set(type, wrapped);
	}
}

/** @param {Message} result of the host's */
function outcome({ isError = false, ...result }) {
	return { result: { details: {}, ...result }, isError };
}

/** A stream that has ended before it began. @param {Message} model @param {string} errorMessage */
function stopped(model, errorMessage) {
	return {
		async *[Symbol.asyncIterator]() {},
		result: async () => ({ ...blank(model), stopReason: "aborted", errorMessage }),
	};
}

/** @param {{path: string, root: string | null}} file */
function resource({ path, root }) {
	const from = root ? { source: basename(root), origin: "package", baseDir: root } : { baseDir: dirname(path) };
	return { path, enabled: true, metadata: { source: "local", scope: "user", origin: "top-level", ...from } };
}

/** @param {unknown} error */
export function describe(error) {
	return error instanceof Error ? error.message : String(error);
}
