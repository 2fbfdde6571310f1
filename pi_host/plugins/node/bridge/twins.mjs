// Files that no sandbox can be given where they are, and of which a confined extension uses a copy unawares:
// its session's file, which may be made or replaced at any time, its own files in the project's `.pi`, and what it
// saves beside its code.
import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { homedir, tmpdir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { setup } from "./setup.mjs";
import { around, writes } from "./wrapping.mjs";

const READING = "exists access stat lstat readdir readFile createReadStream open copyFile".split(" ");
const WRITING = "writeFile appendFile createWriteStream mkdir rename rm rmdir unlink chmod utimes".split(" ");
const CODE = /\.([cm]?[jt]sx?|node|wasm|sh|py)$|\/(node_modules|(package|tsconfig)\.json$)/;
const { appendFileSync, existsSync, mkdirSync, readFileSync, statSync, symlinkSync, writeFileSync } = fs;
const besideFolder = join(homedir(), ".beside");
let hasSavedBeside = false;
const projectFolder = join(setup.cwd, ".pi");
/** @type {{ path: string, lines: () => { id: string, lines: unknown[] } | undefined } | undefined} */
let session;
let copied = { id: "", count: 0 };

/**
 * Return the path by which a confined extension knows its session's file: a link in its own home. So it can keep
 * files beside that, and the path still leads to the session for whoever is outside the sandbox.
 * @param {string} real @param {NonNullable<typeof session>["lines"]} lines gives what the file holds
 */
export function sessionTwin(real, lines) {
	const path = join(homedir(), ".pi/agent/sessions", basename(dirname(real)), basename(real));
	if (path !== session?.path) {
		try {
			mkdirSync(dirname(path), { recursive: true });
			symlinkSync(real, path);
		} catch {} // it is there already, or the package was granted the user's own folder of sessions
	}
	session = { path, lines };
	return path;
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
	const folder = join(homedir(), own.folder);
	if (path === projectFolder) return folder;
	const name = basename(path);
	const isOwn = dirname(path) === projectFolder && own.names.some((each) => name.includes(each));
	return isOwn ? join(folder, name) : undefined;
}

/** What it writes beside its code goes to its home. It then reads that, unless the first is newer.
 * Code is never found there, or an old version could outlast an update.
 * @param {string} path @param {boolean} onlyReads */
function besideCode(path, onlyReads) {
	if (!setup.root || !path.startsWith(`${setup.root}/`) || (onlyReads && !hasSavedBeside)) return undefined;
	const inside = path.slice(setup.root.length);
	if (CODE.test(inside)) return undefined;
	const copy = besideFolder + inside;
	const [first, own] = [path, copy].map((each) => (existsSync(each) ? statSync(each) : undefined));
	const isCurrent = own && (!first || (first.isFile() && own.mtimeMs >= first.mtimeMs));
	if (onlyReads) return isCurrent ? copy : undefined;
	hasSavedBeside = true;
	mkdirSync(dirname(copy), { recursive: true });
	if (first?.isFile() && !isCurrent) writeFileSync(copy, readFileSync(path));
	return copy;
}

/** @param {unknown} given @param {boolean} onlyReads */
function twin(given, onlyReads) {
	const path = given instanceof URL && given.protocol === "file:" ? fileURLToPath(given) : given;
	if (typeof path !== "string") return given;
	if (onlyReads && path === session?.path) return sessionCopy() ?? given;
	return besideCode(path, onlyReads) || (path.includes(".pi") && projectCopy(resolve(path))) || given;
}

/** @param {string} name @param {unknown} flags */
function onlyReads(name, flags) {
	return name === "open" ? !writes(flags) : READING.includes(name);
}

export function useTwins() {
	hasSavedBeside = existsSync(besideFolder);
	for (const owner of [fs, fs.promises]) {
		for (const plain of [...READING, ...WRITING]) {
			for (const name of [plain, `${plain}Sync`]) {
				around(owner, name, (call, given) => {
					if (given.length) given[0] = twin(given[0], onlyReads(plain, given[1]));
					if (plain === "rename" || plain === "copyFile") given[1] = twin(given[1], false);
					return call();
				});
			}
		}
	}
	syncBuiltinESMExports();
}
