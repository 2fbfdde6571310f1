// The worker's end of the channel, on descriptors 3 and 4. Much of Pi's API reads without waiting, so a
// question can also be asked with the whole process standing still.
import { AsyncLocalStorage } from "node:async_hooks";
import { readSync, writeSync } from "node:fs";
import { Socket } from "node:net";
import { noteChanges } from "./conversation.mjs";
import { disturb } from "./surroundings.mjs";

/** @typedef {Record<string, any>} Message */

const INCOMING = 3;
const OUTGOING = 4;
const MAX_MESSAGE_BYTES = 32 << 20;
const buffer = Buffer.allocUnsafe(1 << 16);
const write = writeSync; // as it is before anything has wrapped it
const nap = new Int32Array(new SharedArrayBuffer(4));

/** @type {AsyncLocalStorage<{call: number, host: Host, signal: AbortSignal}>} The call that code runs for. */
export const work = new AsyncLocalStorage();
/** @type {Buffer[]} */
let begun = [];
/** @type {Message[]} */
const arrived = [];
/** @type {Map<number, (answer: Message) => void>} */
const questions = new Map();
let asked = 0;
let deliver = () => {};

/** @param {(message: Message) => void} receive */
export function listen(receive) {
	deliver = AsyncLocalStorage.bind(() => {
		for (let message = arrived.shift(); message; message = arrived.shift()) receive(message);
	});
	const callback = (/** @type {number} */ size) => {
		take(size);
		deliver();
		return true;
	};
	const options = { fd: INCOMING, writable: false, onread: { buffer, callback } };
	new Socket(options).on("close", () => process.exit(0)).resume();
	deliver();
}

/** Stand still until the host's first message has come. */
export function waitToBegin() {
	while (!arrived.length) take(patiently(() => readSync(INCOMING, buffer)) || process.exit(0));
	arrived.shift();
}

/** @param {Message} message */
export function send(message) {
	// Half of a surrogate pair, as slicing a string leaves, is not JSON to the host.
	const text = JSON.stringify(message).replace(/\\\\|\\ud[89a-f][0-9a-f]{2}/g, (it) => (it[1] === "u" ? "\ufffd" : it));
	const data = Buffer.from(`${text}\n`);
	if (data.length >= MAX_MESSAGE_BYTES) throw new Error("a message to the host is over the limit of 32 MiB");
	for (let sent = 0; sent < data.length; ) sent += patiently(() => write(OUTGOING, data, sent));
}

/** @param {Message} answer */
export function answering(answer) {
	questions.get(answer.ask)?.(answer);
	questions.delete(answer.ask);
}

/** The host refused a request that the extension's permissions do not allow. */
class NotPermitted extends Error {}

/** The host, as one extension speaks to it. Methods and parameters are those of `pi_sdk.Context`. */
export class Host {
	/** @type {Set<string>} */
	#lacking = new Set();

	/** @param {number} instance */
	constructor(instance) {
		this.instance = instance;
	}

	/** @param {string} method @param {Message} params */
	tell(method, params = {}) {
		this.#send({ op: "tell" }, method, params);
	}

	/** Once `signal` is aborted, the answer is undefined.
	 * @param {string} method @param {Message} params @param {AbortSignal} [signal] @returns {Promise<any>} */
	ask(method, params = {}, signal = undefined) {
		if (signal?.aborted) return Promise.resolve(undefined);
		const ask = asked++;
		this.#send({ op: "ask", ask }, method, params);
		return new Promise((resolve, reject) => {
			const withdraw = () => {
				questions.delete(ask);
				send({ op: "withdraw", ask });
				resolve(undefined);
			};
			signal?.addEventListener("abort", withdraw, { once: true });
			questions.set(ask, ({ value, error }) => {
				signal?.removeEventListener("abort", withdraw);
				error === undefined ? resolve(value ?? undefined) : reject(new Error(error));
			});
		});
	}

	/** @param {string} method @param {Message} params @returns {any} */
	read(method, params = {}) {
		const ask = asked++;
		this.#send({ op: "ask", ask }, method, params);
		for (;;) {
			const place = arrived.findIndex((message) => message.op === "answer" && message.ask === ask);
			const [answer] = place < 0 ? [] : arrived.splice(place, 1);
			if (answer) {
				if (arrived.length) setImmediate(deliver);
				if (answer.error !== undefined) throw new (answer.denied ? NotPermitted : Error)(answer.error);
				return answer.value ?? undefined;
			}
			take(patiently(() => readSync(INCOMING, buffer)) || process.exit(0));
		}
	}

	/** What a confined extension may not see is empty to it. The host tells the user.
	 * @param {string} method @param {any} empty @param {Message} params @returns {any} */
	readOr(method, empty, params = {}) {
		try {
			return this.read(method, params);
		} catch (error) {
			if (error instanceof NotPermitted) return empty;
			throw error;
		}
	}

	/** @param {string} during @param {string} error */
	report(during, error) {
		this.tell("report", { during, error });
	}

	/** Say once that a part of Pi's API does nothing here. @param {string} name */
	lacks(name) {
		if (!this.#lacking.has(name)) this.report(name, unsupported(name).message);
		this.#lacking.add(name);
	}

	/** @param {Message} head @param {string} method @param {Message} params */
	#send(head, method, params) {
		disturb();
		const now = work.getStore();
		const given = Object.fromEntries(Object.entries(params).map(([name, value]) => [name, value ?? null]));
		send({ ...head, id: now?.host === this ? now.call : -1, instance: this.instance, method, params: given });
	}
}

/** @param {string} name */
export function unsupported(name) {
	return new Error(`${name} is not supported by pi-host`);
}

/** @param {number} size of what is in the buffer */
function take(size) {
	let rest = buffer.subarray(0, size);
	for (let end = rest.indexOf(10); end >= 0; end = rest.indexOf(10)) {
		arrived.push(noteChanges(JSON.parse(Buffer.concat([...begun, rest.subarray(0, end)]).toString())));
		[begun, rest] = [[], rest.subarray(end + 1)];
	}
	if (rest.length) begun.push(Buffer.from(rest));
}

/** @param {() => number} transfer */
function patiently(transfer) {
	for (let pause = 0.05; ; pause = Math.min(pause * 1.5, 5)) {
		try {
			return transfer();
		} catch (error) {
			if (/** @type {NodeJS.ErrnoException} */ (error).code !== "EAGAIN") process.exit(0); // the host is gone
			Atomics.wait(nap, 0, 0, pause);
		}
	}
}
