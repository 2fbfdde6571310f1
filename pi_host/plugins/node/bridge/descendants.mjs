// Reaching the host from the processes that an extension starts, since a child agent may run in one of those.
// Each question is one line of JSON on a new connection to the worker's socket, and so is its answer.
// In a sandbox they are letters instead.
import { ChildProcess } from "node:child_process";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { answerLetters, sendLetter } from "./letters.mjs";

/** @import { Message, Parent } from "./holding.mjs" */

export const VARIABLE = "PI_HOST_PARENT";
export const PRELOAD = `--require ${JSON.stringify(join(import.meta.dirname, "preload.cjs"))}`;
const NAMES_NODE = /(^|[\s/"';&|(])node(js)?($|[\s"'])/;
const GONE = "Not run: the session that started this one has ended, so its guards and limits cannot be asked.";

/** Tell each process that this one starts how to reach the host, and have Node load `preload.cjs` first.
 * @param {() => Message} about gives the `socket`, `cache`, `libraries` and `grant`, and the host's state as it is now */
export function introduce(about) {
	const prototype = /** @type {any} */ (ChildProcess.prototype);
	const spawn = prototype.spawn;
	/** @param {{file: string, args: string[], envPairs: string[]}} options */
	prototype.spawn = function (options) {
		const pairs = options.envPairs.filter((pair) => !pair.startsWith(`${VARIABLE}=`));
		pairs.push(`${VARIABLE}=${JSON.stringify(about())}`);
		if ([options.file, ...options.args].some((word) => word === process.execPath || NAMES_NODE.test(word))) {
			const place = pairs.findIndex((pair) => pair.startsWith("NODE_OPTIONS="));
			if (place < 0) pairs.push(`NODE_OPTIONS=${PRELOAD}`);
			else pairs[place] += ` ${PRELOAD}`;
		}
		return spawn.call(this, { ...options, args: ableToPreload(options), envPairs: pairs });
	};
}

/** A Node that limits what it may read must be able to read this folder. @param {{file: string, args: string[]}} options */
function ableToPreload({ file, args }) {
	const place = NAMES_NODE.test(file) ? args.indexOf("--permission") : -1;
	const isNodesOwn = place > 0 && args.slice(1, place).every((word) => /^-./.test(word) && word !== "--");
	return isNodesOwn ? args.toSpliced(place, 0, `--allow-fs-read=${import.meta.dirname}`) : args;
}

/** In the worker: pass those processes' questions on to the host.
 * @param {{socket: string, grant: unknown}} where @param {Parent} parent */
export function relay({ socket, grant }, parent) {
	/** @param {string} question @param {AbortSignal} left */
	async function answer(question, left) {
		try {
			const { method, params } = JSON.parse(question);
			if (!method.startsWith("child_")) throw new Error(`there is no request ${method}`);
			return JSON.stringify({ value: await parent.ask(method, params, left) });
		} catch (error) {
			return JSON.stringify({ error: /** @type {Error} */ (error).message });
		}
	}
	if (grant) return answerLetters(socket, answer);
	const server = createServer((connection) => {
		const left = new AbortController();
		connection.on("error", () => {}).on("close", () => left.abort());
		const lines = createInterface(connection).on("error", () => {});
		lines.once("line", async (line) => connection.end(`${await answer(line, left.signal)}\n`));
	});
	server.on("error", () => {}); // where there can be no socket, their questions fail and their calls do not run
	server.listen(socket);
}

/** In one of those processes. @param {{socket: string, grant: unknown}} where @returns {Parent["ask"]} */
export function askThrough({ socket, grant }) {
	return async (method, params, signal) => {
		const answer = await (grant ? sendLetter : sendLine)(socket, JSON.stringify({ method, params }), signal).catch(
			() => {},
		);
		if (!answer && signal?.aborted) return undefined;
		const { value, error } = answer ? JSON.parse(answer) : { value: undefined, error: GONE };
		if (error !== undefined) throw new Error(error);
		return value;
	};
}

/** @param {string} socket @param {string} question @param {AbortSignal} [signal] @returns {Promise<string>} */
function sendLine(socket, question, signal) {
	return new Promise((resolve, reject) => {
		const connection = connect({ path: socket, signal });
		connection.on("error", reject).on("close", reject).write(`${question}\n`);
		createInterface(connection).on("error", reject).once("line", resolve);
	});
}
