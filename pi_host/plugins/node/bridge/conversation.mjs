// Conversations come from the host, and go back, as what has changed. workers/conversation.py has the format.

/** @typedef {Record<string, any>} Message */

/** @type {Map<string, Message[]>} For each kind of event, its last messages. No handler gets these. */
const kept = new Map();
/** @type {WeakMap<Message, Message[]>} The messages that each event stands for. */
const meant = new WeakMap();

/** Take in the changes that a request brings. Requests must come in the order sent.
 * @param {Message} request */
export function noteChanges(request) {
	const event = request.kind === "hooks" ? request.payload.event : undefined;
	if (!event?.type.startsWith("context") || !event.changes) return request;
	const messages = (kept.get(event.type) ?? []).slice(0, event.changes.length);
	for (const [place, message] of event.changes.at) messages[place] = message;
	delete event.changes;
	kept.set(event.type, messages);
	meant.set(event, messages);
	return request;
}

/** Give a handler's event its own copy of the conversation, if it has one.
 * @param {Message} heard as it came @param {Message} event
 * @returns {(answer: Message) => Message} what abridges the answer, with what was changed in place */
export function lendConversation(heard, event) {
	const messages = meant.get(heard);
	if (!messages) return (answer) => answer;
	const copies = messages.map(copyOf);
	event.messages = [...copies];
	return ({ messages: returned = event.messages, ...answer }) => {
		if (!Array.isArray(returned)) return { ...answer, messages: returned };
		const places = new Map(copies.map((copy, place) => [copy, place]));
		let place = -1;
		const parts = Array.from(returned, (message) => {
			place = places.get(message) ?? place + 1; // a handler's own copy is most likely of the next
			return place < messages.length && isSame(message, messages[place]) ? place : [message];
		});
		const isUnchanged = parts.length === messages.length && parts.every((part, at) => part === at);
		return isUnchanged ? answer : { ...answer, parts };
	};
}

/** The copy shares the texts, and so costs little. @param {any} value @returns {any} */
function copyOf(value) {
	if (typeof value !== "object" || value === null) return value;
	if (Array.isArray(value)) return value.map(copyOf);
	const copy = { ...value };
	for (const key in copy) if (typeof copy[key] === "object") copy[key] = copyOf(copy[key]);
	return copy;
}

/** @param {any} value @param {any} original plain JSON @returns {boolean} */
function isSame(value, original) {
	if (typeof original !== "object" || original === null) return value === original;
	if (!value || Object.getPrototypeOf(value) !== Object.getPrototypeOf(original)) return false;
	if (Array.isArray(original)) {
		return value.length === original.length && original.every((each, place) => isSame(value[place], each));
	}
	const keys = Object.keys(original);
	return Object.keys(value).length === keys.length && keys.every((key) => isSame(value[key], original[key]));
}
