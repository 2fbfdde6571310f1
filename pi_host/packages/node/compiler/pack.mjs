// Compiled modules as two files, so that a start has little to check and reads only the modules that it uses.
// `code` holds their texts end to end, and `index.json` says where each is, by its path in the tree.
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

export class Pack {
	/** @type {Map<string, {texts: Record<string, string>, facts: object}>} */
	#modules = new Map();
	/** @type {Map<string, string>} */
	#files = new Map();

	/** @param {string} path @param {Record<string, string>} texts @param {object} facts */
	add(path, texts, facts) {
		this.#modules.set(path, { texts, facts });
	}

	/** Add a file that Node itself is to load. @param {string} path @param {string} text */
	addFile(path, text) {
		this.#files.set(path, text);
	}

	/** The same modules give the same bytes, in whatever order they were added. @param {string} folder */
	write(folder) {
		/** @type {Buffer[]} */
		const parts = [];
		let size = 0;
		/** @param {string} text @returns {[start: number, length: number]} */
		const place = (text) => {
			const bytes = Buffer.from(text);
			parts.push(bytes);
			size += bytes.length;
			return [size - bytes.length, bytes.length];
		};
		const index = [...this.#modules]
			.sort(([one], [other]) => (one < other ? -1 : 1))
			.map(([path, { texts, facts }]) => {
				const places = Object.entries(texts).map(([name, text]) => [name, place(text)]);
				return [path, { ...facts, ...Object.fromEntries(places) }];
			});
		mkdirSync(folder, { recursive: true });
		writeFileSync(join(folder, "code"), Buffer.concat(parts));
		writeFileSync(join(folder, "index.json"), JSON.stringify(Object.fromEntries(index)));
		for (const [path, text] of this.#files) {
			mkdirSync(dirname(join(folder, path)), { recursive: true });
			writeFileSync(join(folder, path), text);
		}
	}
}
