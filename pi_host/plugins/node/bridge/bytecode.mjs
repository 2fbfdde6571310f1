// Keeping V8's bytecode from one start to the next. Node's own cache takes a module's before it has run, and so
// lacks that of its functions. This takes it afterwards, and keeps all of one tree's in one file.
import { readFileSync } from "node:fs";
import { deserialize, serialize } from "node:v8";
import { Script } from "node:vm";
import { crc32 } from "node:zlib";
import { keep } from "./kept.mjs";

const CHECK_BYTES = 4;

export class Bytecode {
	/** @type {Map<string, Buffer>} By the key of a script. */
	#kept = new Map();
	/** @type {Map<string, Script>} Those that had to be compiled since the last save. */
	#fresh = new Map();
	#file;

	/** @param {string} file */
	constructor(file) {
		this.#file = file;
		try {
			const saved = readFileSync(file);
			const data = saved.subarray(CHECK_BYTES);
			if (saved.readUInt32LE() === crc32(data)) this.#kept = deserialize(data); // V8 would crash on a damaged one
		} catch {
			// Losing it costs only time.
		}
	}

	/** Return the value of a script. @param {string} key which no other text may have had
	 * @param {string} text @param {string} filename */
	run(key, text, filename) {
		const script = new Script(text, { filename, cachedData: this.#kept.get(key) });
		if (script.cachedDataRejected !== false) this.#fresh.set(key, script);
		return script.runInThisContext({ displayErrors: false });
	}

	save() {
		if (!this.#fresh.size) return;
		for (const [key, script] of this.#fresh) this.#kept.set(key, script.createCachedData());
		this.#fresh.clear();
		const data = serialize(this.#kept);
		const check = Buffer.alloc(CHECK_BYTES);
		check.writeUInt32LE(crc32(data));
		keep(this.#file, Buffer.concat([check, data]));
	}
}
