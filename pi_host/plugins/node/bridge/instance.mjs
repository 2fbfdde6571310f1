// One extension in one session: loading it, and saying what it declares.
import { bind } from "./actions.mjs";
import { Host } from "./channel.mjs";
import { Events } from "./events.mjs";
import { enter, pi } from "./library.mjs";
import { useCompiled } from "./loader.mjs";
import { useThemeSetting } from "./look.mjs";
import { Providers, registry } from "./models.mjs";
import { shareServers } from "./servers.mjs";
import { mirror } from "./session.mjs";
import { setup } from "./setup.mjs";
import { disturb } from "./surroundings.mjs";
import { Ui } from "./ui.mjs";

/** @import { Extension, ExtensionAPI, ExtensionRunner, ExtensionRuntime } from "@earendil-works/pi-coding-agent" */
/** @import { Message } from "./channel.mjs" */

// Any other event that the host lacks is one that never happens, here or in Pi, so there is nothing to say of it.
const LACKING_EVENTS = ["project_trust"];
const OFF_BY_DEFAULT = ["grep", "find", "ls"];
const DECLARING = [
	"on",
	"registerCommand",
	"registerShortcut",
	"registerMessageRenderer",
	"registerEntryRenderer",
	"registerMarkdownTransformer",
	"registerToolRenderer",
];

export class Instance {
	/** @type {Message} */
	facts = {};
	/** @type {Map<string, Function>} by the name of its hook */
	handlers = new Map();
	/** @type {Set<string>} the names of those, and of the ones that it took away itself */
	everHad = new Set();
	/** @type {WeakMap<Function, number>} */
	#numbers = new WeakMap();
	#counted = 0;
	/** @type {string[]} The built-in tools that are off, and that it did not replace as it loaded. */
	#stayOff = [];
	/** @type {{extension: Extension, runtime: ExtensionRuntime, runner: ExtensionRunner} | undefined} */
	#loaded;
	/** @type {Promise<void> | undefined} */
	#loading;
	#declared = "";
	#first = "";
	#all;

	/** @param {{id: number, target: string, events: string[], compiled?: {tree: string, folder: string}}} about
	 * @param {Map<number, Instance>} all */
	constructor({ id, target, events, compiled }, all) {
		if (compiled) useCompiled(compiled);
		this.id = id;
		this.target = target;
		this.events = events;
		this.host = new Host(id);
		this.ui = new Ui(
			this.host,
			() => this.facts,
			() => this.redeclare(),
		);
		this.bus = new Events(this);
		this.providers = new Providers(() => this.redeclare());
		this.#all = all.set(id, this);
	}

	get hasLoaded() {
		return Boolean(this.#loaded);
	}

	get loaded() {
		if (!this.#loaded) throw new Error("it has not loaded");
		return this.#loaded;
	}

	/** Every extension that has loaded in this process, this one too. */
	get neighbours() {
		return [...this.#all.values()].filter((each) => each.#loaded);
	}

	/** The same extension, in the session that takes or took the place of this one. */
	get twin() {
		return [...this.#all.values()].findLast((each) => each !== this && each.target === this.target);
	}

	/** @param {Message | undefined} facts */
	learn(facts) {
		this.facts = facts ?? this.facts;
		useThemeSetting(this.facts.settings?.theme);
		for (const [name, value] of Object.entries(this.facts.flags ?? {})) {
			if (value !== null) this.#loaded?.runtime.flagValues.set(name, value);
		}
	}

	/** The host loads a session's extensions before it closes the last one's. They expect the reverse. */
	async declare() {
		const twin = this.twin;
		if (twin) this.#first = this.#declared = twin.#first;
		if (!this.#first) await this.ready();
		return JSON.parse(this.#declared);
	}

	ready() {
		this.#loading ??= this.#load();
		return this.#loading;
	}

	async unload() {
		this.#all.delete(this.id);
		this.ui.close();
		this.#loaded?.runner.invalidate();
		this.#loaded = undefined;
		const twin = this.twin;
		await twin?.ready().catch((error) => twin.host.report("load", error.message));
	}

	redeclare() {
		const now = this.#loaded && JSON.stringify(this.#declarations());
		if (!now || now === this.#declared) return;
		if (this.#declared) this.host.tell("declare", { declarations: JSON.parse(now) });
		this.#declared = now;
		this.#first ||= now;
	}

	async #load() {
		const { extension, runtime } = await enter(this.target, (api) => this.#adapted(api));
		const models = await registry(this.host, () => this.#loaded && (this.facts.model ?? undefined));
		const runner = new pi.ExtensionRunner([extension], runtime, setup.cwd, mirror(this), models);
		runner.onError(({ event, error }) => this.host.report(event, error));
		runner.setUIContext(this.facts.has_ui ? this.ui.context() : undefined, this.facts.mode);
		// The host raises the events about dialogs, for every extension.
		Reflect.set(runner, "emitUIPromptEvent", () => {});
		bind(this, runner, this.providers.actions(models));
		shareServers(this.host, runtime);
		await this.providers.settle();
		this.#stayOff = OFF_BY_DEFAULT.filter((name) => !extension.tools.has(name));
		this.#loaded = { extension, runtime, runner };
		this.learn(this.facts);
		this.redeclare();
	}

	/** @param {ExtensionAPI} api @returns {ExtensionAPI} */
	#adapted(api) {
		const watched = DECLARING.map((name) => [
			name,
			(/** @type {unknown[]} */ ...given) => {
				if (name === "on") disturb(); // the process will be needed, so there is no more to learn
				const result = Reflect.get(api, name)(...given);
				this.redeclare();
				return result;
			},
		]);
		return {
			...api,
			// Not Pi's: what the package's pi.toml declares. Both are empty until its first call.
			...{
				getConfig: () => structuredClone(this.facts.config ?? {}),
				getSecrets: () => structuredClone(this.facts.secrets ?? {}),
			},
			...Object.fromEntries(watched),
			events: this.bus.around(api.events),
			getMcpServers: () => [
				...api.getMcpServers(),
				...this.neighbours.flatMap((each) =>
					each.target === this.target ? [] : each.loaded.runtime.mcpServers.list(),
				),
			],
			getFlag: (name) => {
				disturb();
				const value = api.getFlag(name);
				return this.#loaded ? value : (this.facts.flags?.[name] ?? value);
			},
		};
	}

	#declarations() {
		const { extension } = this.loaded;
		this.handlers.clear();
		for (const [event, handlers] of extension.handlers) {
			if (LACKING_EVENTS.includes(event)) this.host.lacks(`the event ${event}`);
			for (const handler of this.events.includes(event) ? handlers : []) {
				if (!this.#numbers.has(handler)) this.#numbers.set(handler, this.#counted++);
				this.handlers.set(`${event}#${this.#numbers.get(handler)}`, handler);
			}
		}
		for (const name of this.handlers.keys()) this.everHad.add(name);
		const { markdownTransformer, toolRenderers } = extension;
		const tools = [...extension.tools.values()].map((tool) => tool.definition);
		const entries = [...(extension.entryRenderers?.keys() ?? [])].map((type) => `entry:${type}`);
		return {
			hooks: [...this.handlers.keys()],
			tools: tools.filter((tool) => tool.exposure !== "hidden").map((tool) => declaredTool(tool, this.#stayOff)),
			commands: [...extension.commands].map(([name, command]) => ({
				name,
				description: command.description ?? "",
				complete: Boolean(command.getArgumentCompletions),
			})),
			flags: [...extension.flags].map(([name, flag]) => ({
				name,
				description: flag.description ?? "",
				type: flag.type,
				default: flag.default ?? null,
			})),
			shortcuts: [...extension.shortcuts].map(([name, key]) => ({ name, description: key.description ?? "" })),
			renderers: [...extension.messageRenderers.keys(), ...entries].map((name) => ({ name, of: "messages" })),
			providers: this.providers.declared(),
			chains: [
				...this.ui.completion.declared(),
				...this.bus.declared(),
				...this.providers.declaredRouters(),
				...(markdownTransformer ? [{ name: "transform", on: [...markdownTransformer.messageTypes] }] : []),
				...(toolRenderers?.length ? [{ name: "draw_tool", on: [] }] : []),
			],
		};
	}
}

/** @param {import("@earendil-works/pi-coding-agent").ToolDefinition} tool @param {string[]} stayOff */
function declaredTool(tool, stayOff) {
	const isOffered = ["direct", "model-only"].includes(tool.exposure ?? "direct");
	return {
		name: tool.name,
		description: tool.description ?? "",
		parameters: { type: "object", ...tool.parameters },
		active: isOffered && tool.defaultActive !== false && !stayOff.includes(tool.name),
		alone: tool.executionMode === "sequential",
		writes: null,
		guidelines: [
			...(tool.promptSnippet ? [`${tool.name}: ${tool.promptSnippet}`] : []),
			...(tool.promptGuidelines ?? []),
		],
		prepares: Boolean(tool.prepareArguments),
		locates: Boolean(tool.directCallError),
		render_call: Boolean(tool.renderCall),
		render_result: Boolean(tool.renderResult),
	};
}
