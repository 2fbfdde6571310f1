// `pi.events` beyond this process. The host carries them, as JSON, between packages that the user lets talk.
import { setup } from "./setup.mjs";

/** @import { EventBus } from "@earendil-works/pi-coding-agent" */
/** @import { Instance } from "./instance.mjs" */

export class Events {
	/** @type {Set<{channel: string, handler: (data: unknown) => unknown}>} */
	#listeners = new Set();
	#instance;

	/** @param {Instance} instance */
	constructor(instance) {
		this.#instance = instance;
	}

	/** The bus that the extension is given. @param {EventBus} local @returns {EventBus} */
	around(local) {
		return {
			emit: (channel, data) => {
				local.emit(channel, data);
				this.#send(channel, data);
			},
			on: (channel, handler) => {
				const listener = { channel, handler };
				const off = local.on(channel, handler);
				this.#listeners.add(listener);
				this.#instance.redeclare();
				return () => {
					off();
					this.#listeners.delete(listener);
					this.#instance.redeclare();
				};
			},
		};
	}

	declared() {
		const channels = new Set([...this.#listeners].map((each) => String(each.channel)));
		return channels.size ? [{ name: "events", on: [...channels] }] : [];
	}

	/** As in Pi, nobody waits for a listener. @param {string} channel @param {unknown} data */
	hear(channel, data) {
		for (const { handler } of [...this.#listeners].filter((each) => each.channel === channel)) {
			(async () => handler(data))().catch((error) => this.#instance.host.report(`the event ${channel}`, String(error)));
		}
	}

	/** @param {string} channel @param {unknown} data */
	#send(channel, data) {
		const { facts, host, hasLoaded } = this.#instance;
		if (!hasLoaded || !(setup.confined || facts.heard_elsewhere?.includes(channel))) return;
		try {
			host.tell("emit", { channel: String(channel), data });
		} catch {
			host.lacks(`sending other packages an event that is not JSON, as on ${channel},`);
		}
	}
}
