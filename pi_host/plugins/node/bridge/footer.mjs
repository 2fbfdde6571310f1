// What a footer's component is told.
import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setup } from "./setup.mjs";

/** @param {Map<string, string>} statuses */
export function footerData(statuses) {
	return {
		getGitBranch: () => branch(setup.cwd),
		getExtensionStatuses: () => statuses,
		getAvailableProviderCount: () => 1,
		onBranchChange: () => () => {},
	};
}

/** @param {string} folder @returns {string | null} */
function branch(folder) {
	const head = join(folder, ".git/HEAD");
	if (existsSync(head)) return /^ref: refs\/heads\/(.*)/.exec(readFileSync(head, "utf8"))?.[1] ?? "detached";
	return dirname(folder) === folder ? null : branch(dirname(folder));
}
