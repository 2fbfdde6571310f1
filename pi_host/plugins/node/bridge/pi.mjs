// What `process.argv[1]` names, so that an extension that starts Pi gets the host. A confined one gets the program in
// Pi's library instead, which runs in the same sandbox and borrows the host's models as the library does anywhere.
import { spawn } from "node:child_process";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { VARIABLE } from "./descendants.mjs";

const about = JSON.parse(process.env[VARIABLE] || "{}");
const python = process.env.PI_HOST_PYTHON;
if (about.grant) {
	await import("./elsewhere.mjs");
	process.env.PI_OFFLINE = "1"; // or it looks for updates, and the package is blamed for it
	await import(pathToFileURL(join(about.libraries, "@earendil-works/pi-coding-agent/dist/bundle/cli.js")).href);
} else if (python || about.socket) {
	const [program = "pi", ...first] = python ? [python, "-P", "-m", "pi_host"] : [];
	const host = spawn(program, [...first, ...process.argv.slice(2)], { stdio: "inherit" });
	for (const signal of /** @type {const} */ (["SIGINT", "SIGTERM", "SIGHUP"])) {
		process.on(signal, () => host.kill(signal));
	}
	host.on("exit", (code) => process.exit(code ?? 1));
} else {
	console.error(
		"pi: a confined package cannot run pi with spawnSync or execSync, which keep it from reaching a model.",
	);
	process.exitCode = 1;
}
