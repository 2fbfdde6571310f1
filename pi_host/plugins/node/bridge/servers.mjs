// The MCP servers that an extension registers. The host connects them, once its gate has let each through.
import { needsProcess } from "./surroundings.mjs";

/** Tell the host of an extension's servers, now and whenever they change.
 * @param {import("./channel.mjs").Host} host @param {import("@earendil-works/pi-coding-agent").ExtensionRuntime} runtime */
export function shareServers(host, { mcpServers }) {
	/** @type {Map<string, unknown>} */
	let told = new Map();
	const share = () => {
		const now = new Map(mcpServers.list().map(({ name, config }) => [name, config]));
		for (const name of new Set([...told.keys(), ...now.keys()])) {
			const entry = now.get(name);
			if (JSON.stringify(entry) !== JSON.stringify(told.get(name))) host.tell("register_server", { name, entry });
		}
		if (now.size) needsProcess();
		told = now;
	};
	mcpServers.setChangeListener(share);
	share();
}
