// How a confined worker's processes reach it, since no sandbox allows a Unix socket and some allow no socket at all.
// A question is a file in the worker's temporary folder, and so is its answer. The asker writes the file's name to a
// named pipe, the bell, and writes it again to withdraw the question.
import { randomUUID } from "node:crypto";
import {
	closeSync,
	constants,
	existsSync,
	openSync,
	readFileSync,
	renameSync,
	rmSync,
	writeFileSync,
	writeSync,
} from "node:fs";
import { Socket } from "node:net";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const LONGEST_PAUSE_MS = 25;

/** In the worker. @param {string} bell @param {(question: string, left: AbortSignal) => Promise<string>} answer */
export function answerLetters(bell, answer) {
	/** @type {Map<string, AbortController>} */
	const open = new Map();
	if (!existsSync(bell)) return; // it may start no process
	const fd = openSync(bell, constants.O_RDWR | constants.O_NONBLOCK);
	createInterface(new Socket({ fd, writable: false })).on("line", async (name) => {
		const [file, left] = [`${bell}-${name}`, new AbortController()];
		if (open.has(name) || !existsSync(file)) return open.get(name)?.abort();
		open.set(name, left);
		const text = await answer(take(file), left.signal);
		open.delete(name);
		if (left.signal.aborted) return;
		writeFileSync(`${file}.draft`, text);
		renameSync(`${file}.draft`, `${file}.answer`);
	});
}

/** In one of its processes. Return the answer, or nothing once `signal` is aborted. Throw if the worker has ended.
 * @param {string} bell @param {string} question @param {AbortSignal} [signal] */
export async function sendLetter(bell, question, signal) {
	const name = randomUUID();
	const file = `${bell}-${name}`;
	writeFileSync(file, question);
	ring(bell, `${name}\n`);
	for (let pause = 1; !existsSync(`${file}.answer`); pause = Math.min(pause * 1.5, LONGEST_PAUSE_MS)) {
		if (signal?.aborted) return ring(bell, `${name}\n`);
		await sleep(pause);
		ring(bell, "");
	}
	return take(`${file}.answer`);
}

/** Opening it fails unless the worker has it open too. @param {string} bell @param {string} text @returns {undefined} */
function ring(bell, text) {
	const fd = openSync(bell, constants.O_WRONLY | constants.O_NONBLOCK);
	try {
		if (text) writeSync(fd, text);
	} finally {
		closeSync(fd);
	}
}

/** @param {string} file */
function take(file) {
	const text = readFileSync(file, "utf8");
	rmSync(file);
	return text;
}
