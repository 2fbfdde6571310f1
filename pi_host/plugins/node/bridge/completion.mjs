// Autocomplete providers, each of which wraps the one before it. Beneath them all are the host's own offers.
import { tui } from "./library.mjs";
import { setup } from "./setup.mjs";

/** @import { AutocompleteProvider, AutocompleteSuggestions } from "@earendil-works/pi-tui" */
/** @import { Host, Message } from "./channel.mjs" */
/** @typedef {(current: AutocompleteProvider) => AutocompleteProvider} Wrapper */

const KEPT_OFFERS = 8;
const USUAL_TRIGGERS = ["@", "#"];
/** @type {Set<Completion>} Those of the extensions in this process that have added a provider. */
const all = new Set();

export class Completion {
	/** @type {Wrapper[]} */
	#wrappers = [];
	/** @type {AutocompleteProvider | undefined} */
	#provider;
	/** @type {WeakSet<AutocompleteSuggestions>} */
	#hosts = new WeakSet();
	/** @type {Map<string, AutocompleteSuggestions>} The latest, by their text: more may be asked for before one is taken. */
	#offered = new Map();
	#host;

	/** @param {Host} host */
	constructor(host) {
		this.#host = host;
	}

	/** @param {Wrapper} wrapper */
	add(wrapper) {
		this.#wrappers.push(wrapper);
		this.#provider = this.#chain(this.#wrappers);
		all.add(this);
	}

	close() {
		all.delete(this);
	}

	declared() {
		const on = [...USUAL_TRIGGERS, ...(this.#provider?.triggerCharacters ?? [])];
		return this.#provider ? [{ name: "suggest", on }] : [];
	}

	/** For an extension's editor: every provider in this process. */
	whole() {
		return this.#chain([...all].flatMap((each) => each.#wrappers));
	}

	/** For the host's editor. Offers that are only the host's own are left to it.
	 * @param {Message} place @param {AbortSignal} signal */
	async suggest({ before, after, forced }, signal) {
		const offered = await this.#provider?.getSuggestions(...cursorIn(before, after), { signal, force: forced });
		if (!offered || this.#hosts.has(offered)) return undefined;
		this.#offered.delete(before);
		this.#offered = new Map([...this.#offered, /** @type {const} */ ([before, offered])].slice(-KEPT_OFFERS));
		const items = offered.items.map(({ value, label, description = "" }) => ({ value, label, description }));
		return { prefix: offered.prefix, items };
	}

	/** Return the text before the cursor, and after it, once an offer is taken. @param {Message} choice */
	accept({ before, after, index }) {
		const offered = this.#offered.get(before);
		const item = offered?.items[index];
		if (!this.#provider || !offered || !item) return undefined;
		const { lines, cursorLine, cursorCol } = this.#provider.applyCompletion(
			...cursorIn(before, after),
			item,
			offered.prefix,
		);
		const head = textBefore(lines, cursorLine, cursorCol);
		const tail = lines.join("\n").slice(head.length);
		const start = before.length - offered.prefix.length;
		const opener =
			item.trigger && !item.label.endsWith("/") && head.startsWith(item.trigger, start) ? item.trigger : "";
		return [head.slice(0, start) + head.slice(start + opener.length), tail];
	}

	/** @param {Wrapper[]} wrappers */
	#chain(wrappers) {
		/** @type {AutocompleteProvider} */
		let provider = new tui.CombinedAutocompleteProvider([], setup.cwd);
		provider.getSuggestions = async (lines, line, column, { signal, force = false }) => {
			const question = { before: textBefore(lines, line, column), forced: force };
			const offered = await this.#host.ask("completions", question, signal).catch(() => undefined);
			if (offered) this.#hosts.add(offered);
			return offered ?? null;
		};
		const triggers = [];
		for (const wrap of wrappers) {
			provider = wrap(provider);
			triggers.push(...(provider.triggerCharacters ?? []));
		}
		if (triggers.length) provider.triggerCharacters = [...new Set(triggers)];
		return provider;
	}
}

/** @param {string} before @param {string} after @returns {[string[], number, number]} */
function cursorIn(before, after) {
	const earlier = before.split("\n");
	return [(before + after).split("\n"), earlier.length - 1, earlier.at(-1)?.length ?? 0];
}

/** @param {string[]} lines @param {number} line @param {number} column */
function textBefore(lines, line, column) {
	return [...lines.slice(0, line), (lines[line] ?? "").slice(0, column)].join("\n");
}
