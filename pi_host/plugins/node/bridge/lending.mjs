// Between `tui.stop()` and `tui.start()`, what would go to this process's own streams goes to the user's terminal.
import childProcess from "node:child_process";
import { closeSync, constants, openSync, writeSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { join } from "node:path";
import { work } from "./channel.mjs";
import { setup } from "./setup.mjs";

/** @import { Host, Message } from "./channel.mjs" */

const RELAY = join(import.meta.dirname, "../on_terminal.py");
/** @type {{device: string, descriptor: number, host: Host} | undefined} */
let loan;

/** @param {Host} host */
export function borrowTerminal(host) {
	const device = loan ? undefined : host.readOr("lend_terminal", undefined);
	if (device) loan = { device, descriptor: openSync(device, constants.O_WRONLY | constants.O_NOCTTY), host };
}

/** @param {Host} host */
export function returnTerminal(host) {
	if (loan?.host !== host) return;
	closeSync(loan.descriptor);
	loan = undefined;
	host.tell("return_terminal");
}

/** Write to the terminal if it is ours now, and say whether it is. @param {string | Uint8Array} data */
export function writeToTerminal(data) {
	if (loan) writeSync(loan.descriptor, Buffer.from(data));
	else if (!setup.confined) signal(Buffer.from(data).toString());
	return Boolean(loan);
}

/** The host passes on a bell or a notification at any time. @param {string} text */
function signal(text) {
	if (text.includes("\x07") || text.includes("\x1b]")) work.getStore()?.host.tell("signal_terminal", { text });
}

/** Return the command that runs a program on the terminal, if it is ours and the program inherits a stream.
 * @param {string[]} words @param {any} stdio */
function onTerminal(words, stdio) {
	const inherited = [0, 1, 2].filter((number) => {
		const stream = Array.isArray(stdio) ? stdio[number] : stdio;
		return stream === "inherit" || [0, 1, 2].includes(stream?.fd ?? stream);
	});
	if (!loan || !inherited.length) return undefined;
	return [String(process.env.PI_HOST_PYTHON), "-I", RELAY, loan.device, inherited.join(""), ...words];
}

/** @param {string[]} words @param {unknown} shell */
function inShell(words, shell) {
	return shell ? [typeof shell === "string" ? shell : "/bin/sh", "-c", words.join(" ")] : words;
}

const prototype = /** @type {any} */ (childProcess.ChildProcess.prototype);
const { spawn } = prototype;
/** @param {Message} options */
prototype.spawn = function (options) {
	const args = onTerminal([options.file, ...options.args.slice(1)], options.stdio);
	return spawn.call(this, args ? { ...options, file: args[0], args } : options);
};

const { spawnSync, execFileSync } = childProcess;
for (const [name, run] of Object.entries({ spawnSync, execFileSync, execSync: execFileSync })) {
	const usual = Reflect.get(childProcess, name);
	Reflect.set(childProcess, name, (/** @type {string} */ file, /** @type {any[]} */ ...rest) => {
		const [args, options] = Array.isArray(rest[0]) ? rest : [[], rest[0] ?? rest[1]];
		const shell = options?.shell || name === "execSync";
		const [program, ...words] = (loan && onTerminal(inShell([file, ...args], shell), options?.stdio)) ?? [];
		return program
			? Reflect.apply(run, undefined, [program, words, { ...options, shell: false }])
			: usual(file, ...rest);
	});
}
syncBuiltinESMExports();

for (const stream of [process.stdout, process.stderr]) {
	const usual = stream.write.bind(stream);
	stream.write = (/** @type {any} */ data, /** @type {any[]} */ ...rest) => {
		if (!writeToTerminal(data)) return usual(data, ...rest);
		if (typeof rest.at(-1) === "function") queueMicrotask(rest.at(-1));
		return true;
	};
}
