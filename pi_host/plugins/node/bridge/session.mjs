// `ctx.sessionManager`: Pi's own, in memory, which catches up with the host's session before each read.
import { dirname } from "node:path";
import { unsupported } from "./channel.mjs";
import { pi } from "./library.mjs";
import { setup } from "./setup.mjs";
import { sessionTwin } from "./twins.mjs";

/** @import { SessionManager } from "@earendil-works/pi-coding-agent" */
/** @import { Instance } from "./instance.mjs" */

/** The extensions of a process share one copy. */
let copy = { id: "", entries: /** @type {any[]} */ ([]), manager: pi.SessionManager.inMemory(setup.cwd) };

/** @param {Instance} instance @returns {SessionManager} */
export function mirror({ host }) {
	const where = () => host.read("status");
	/** @param {any} message */
	const append = (message) => host.read("append_message", { message: { timestamp: Date.now(), ...message } });
	/** @type {Record<string | symbol, Function>} */
	const own = {
		getCwd: () => setup.cwd,
		getSessionId: () => where().sessionId,
		getSessionFile: file,
		getSessionDir: () => (where().sessionFile ? dirname(String(file())) : ""),
		isPersisted: () => Boolean(where().sessionFile),
		appendMessage: append,
		appendCustomMessageEntry: (/** @type {unknown[]} */ ...[customType, content, display, details]) =>
			append({ role: "custom", customType, content, display, details }),
		appendCustomEntry: (/** @type {unknown[]} */ ...[type, data]) => {
			host.tell("append_entry", { custom_type: type, data });
			return current().getLeafId();
		},
		appendLabelChange: (/** @type {unknown[]} */ ...[id, label]) => host.tell("set_label", { entry_id: id, label }),
		appendSessionInfo: (/** @type {string} */ name) => host.tell("set_session_name", { name }),
	};

	/** @returns {string | undefined} */
	function file() {
		const path = where().sessionFile ?? undefined;
		if (!path || !setup.confined) return path;
		return sessionTwin(path, () => (where().sessionFile === path ? lines() : undefined));
	}

	function lines() {
		const manager = current();
		return manager === copy.manager ? { id: copy.id, lines: [manager.getHeader(), ...copy.entries] } : undefined;
	}

	function current() {
		for (;;) {
			const news = host.readOr("tree", undefined, { session: copy.id, known: copy.entries.length });
			if (!news) return pi.SessionManager.inMemory(setup.cwd);
			if (news.header.id !== copy.id) {
				copy = { id: news.header.id, entries: [], manager: pi.SessionManager.inMemory(setup.cwd) };
			}
			for (const entry of news.entries) copy.entries.push(entry);
			if (news.more) continue;
			if (news.entries.length || copy.manager.getSessionId() !== copy.id) {
				copy.manager = pi.SessionManager.inMemory(setup.cwd, undefined, [news.header, ...copy.entries]);
			}
			news.leaf ? copy.manager.branch(news.leaf) : copy.manager.resetLeaf();
			return copy.manager;
		}
	}

	return new Proxy(copy.manager, {
		get(blank, name) {
			if (Object.hasOwn(own, name)) return own[name];
			if (typeof Reflect.get(blank, name) !== "function" || name in Object.prototype) return Reflect.get(blank, name);
			return (/** @type {unknown[]} */ ...given) => {
				if (!/^(get|build|uses)/.test(String(name))) throw unsupported(`sessionManager.${String(name)}`);
				return Reflect.apply(Reflect.get(blank, name), current(), given);
			};
		},
	});
}
