// Getting ready, in a process that an extension has started, in case Pi's library is to run there.
import { borrowModels } from "./borrowing.mjs";
import { askThrough, introduce, PRELOAD, VARIABLE } from "./descendants.mjs";
import { hold } from "./holding.mjs";

const options = process.env.NODE_OPTIONS?.replaceAll(PRELOAD, "").trim();
// The programs that a child's commands run are the user's, and may be for another version of Node.
if (options) process.env.NODE_OPTIONS = options;
else delete process.env.NODE_OPTIONS;

if (process.env[VARIABLE]) {
	const about = JSON.parse(process.env[VARIABLE]);
	const parent = { state: () => about, ask: askThrough(about) };
	hold(parent, about.cache);
	if (about.grant) borrowModels(parent, about.grant);
	introduce(() => about);
}
