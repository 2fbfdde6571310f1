// Keeping V8's bytecode from one start to the next. Node's own cache takes a module's before it has run, and so
// lacks that of its functions. This takes it afterwards, and keeps all of one tree's in one file: the length of an
// index, the index as JSON, and the scripts' bytecode end to end.
import { openSync, readSync } from "node:fs";
import { Script } from "node:vm";
import { crc32 } from "node:zlib";
import { keep } from "./kept.mjs";
import { unwatched } from "./surroundings.mjs";

const HEAD_BYTES = 4;
const MAX_INDEX_BYTES = 16 << 20;

export class Bytecode {
	/** @type {Map<string, [start: number, length: number, check: number]>} By the key of a script. */
	#index = new Map();
	/** @type {Map<string, Script>} Those that had to be compiled. */
	#fresh = new Map();
	#isSaved = true;
	#descriptor = -1;
	#indexBytes = 0;
	#file;

	/** @param {string} file */
	constructor(file) {
		this.#file = file;
		try {
			this.#descriptor = openSync(file, "r");
			this.#indexBytes = Math.min(readAt(this.#descriptor, 0, HEAD_BYTES).readUInt32LE(), MAX_INDEX_BYTES);
			this.#index = new Map(JSON.parse(readAt(this.#descriptor, HEAD_BYTES, this.#indexBytes).toString()));
		} catch {
			// Losing it costs only time.
		}
	}

	/** Return the value of a script. @param {string} key which no other text may have had
	 * @param {string} text @param {string} filename */
	run(key, text, filename) {
		const script = new Script(text, { filename, cachedData: this.#kept(key) });
		if (script.cachedDataRejected !== false && !this.#fresh.has(key)) {
			this.#fresh.set(key, script);
			this.#isSaved = false;
		}
		return script.runInThisContext({ displayErrors: false });
	}

	save() {
		if (this.#isSaved) return;
		this.#isSaved = true;
		const index = new Map();
		const parts = [];
		let size = 0;
		for (const key of new Set([...this.#index.keys(), ...this.#fresh.keys()])) {
			const data = this.#fresh.get(key)?.createCachedData() ?? this.#kept(key);
			if (!data) continue;
			index.set(key, [size, data.length, crc32(data)]);
			parts.push(Buffer.from(data));
			size += data.length;
		}
		const [head, listing] = [Buffer.alloc(HEAD_BYTES), Buffer.from(JSON.stringify([...index]))];
		head.writeUInt32LE(listing.length);
		keep(this.#file, Buffer.concat([head, listing, ...parts]));
	}

	/** @param {string} key */
	#kept(key) {
		try {
			const [start, length, check] = this.#index.get(key) ?? [];
			if (start === undefined || length === undefined) return undefined;
			const data = readAt(this.#descriptor, HEAD_BYTES + this.#indexBytes + start, length);
			return crc32(data) === check ? data : undefined; // V8 would crash on what is damaged
		} catch {
			return undefined;
		}
	}
}

let room = Buffer.allocUnsafeSlow(1 << 16);

/** Return a part of a file, which lasts until the next call.
 * @param {number} descriptor @param {number} start @param {number} length */
export function readAt(descriptor, start, length) {
	if (room.length < length) room = Buffer.allocUnsafeSlow(length);
	const size = unwatched(() => readSync(descriptor, room, 0, length, start));
	return room.subarray(0, size);
}
