// Files that only make the next start quicker.
import { mkdirSync, renameSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";

/** Write one whole or not at all, as where its folder is read-only. @param {string} file @param {string | Buffer} data */
export function keep(file, data) {
	try {
		const draft = `${file}.${Math.random()}`;
		mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
		writeFileSync(draft, data);
		renameSync(draft, file);
	} catch {
		// Losing it costs only time.
	}
}
