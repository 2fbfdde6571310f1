// Files that no sandbox can be given where they are, and of which a confined extension uses a copy unawares:
// its session's file, which may be made or replaced at any time, and its own files in the project's `.pi`.
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { tmpdir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { setup } from "./setup.mjs";

const READING = "exists access stat lstat readFile createReadStream open copyFile".split(" ");
const WRITING = "writeFile appendFile createWriteStream mkdir rename rm rmdir unlink chmod utimes".split(" ");
const { appendFileSync, writeFileSync } = fs;
const projectFolder = join(setup.cwd, ".pi");
/** @type {{ path: string, lines: () => { id: string, lines: unknown[] } | undefined } | undefined} */
let session;
let copied = { id: "", count: 0 };

/** Say where the session's file is, and how to get what it holds. @param {NonNullable<typeof session>} known */
export function noteSession(known) {
	session = known;
}

/** Bring the copy of the session up to date, and return its path. Without `conversation` there is none. */
function sessionCopy() {
	const now = session?.lines();
	if (!now) return undefined;
	const copy = join(tmpdir(), ".session.jsonl");
	if (now.id !== copied.id) {
		writeFileSync(copy, "");
		copied = { id: now.id, count: 0 };
	}
	for (const line of now.lines.slice(copied.count)) appendFileSync(copy, `${JSON.stringify(line)}\n`);
	copied.count = now.lines.length;
	return copy;
}

/** The drafts and locks that are named after such a file go with it. @param {string} path */
function projectCopy(path) {
	const own = setup.projectFiles;
	if (!own) return undefined;
	const folder = join(/** @type {string} */ (process.env.HOME), own.folder);
	if (path === projectFolder) return folder;
	const name = basename(path);
	const isOwn = dirname(path) === projectFolder && own.names.some((each) => name.includes(each));
	return isOwn ? join(folder, name) : undefined;
}

/** @param {unknown} given @param {boolean} onlyReads */
function twin(given, onlyReads) {
	if (typeof given !== "string") return given;
	if (onlyReads && given === session?.path) return sessionCopy() ?? given;
	return (given.includes(".pi") && projectCopy(resolve(given))) || given;
}

export function useTwins() {
	for (const owner of [fs, fs.promises]) {
		for (const plain of [...READING, ...WRITING]) {
			for (const name of [plain, `${plain}Sync`].filter((each) => each in owner)) {
				/** @type {ProxyHandler<Function>} */
				const handler = {
					apply(target, self, given) {
						const isOpenToWrite = plain === "open" && typeof given[1] === "string" && /[wa+]/.test(given[1]);
						if (given.length) given[0] = twin(given[0], READING.includes(plain) && !isOpenToWrite);
						if (plain === "rename" || plain === "copyFile") given[1] = twin(given[1], false);
						return Reflect.apply(target, self, given);
					},
				};
				Reflect.set(owner, name, new Proxy(Reflect.get(owner, name), handler));
			}
		}
	}
	syncBuiltinESMExports();
}
