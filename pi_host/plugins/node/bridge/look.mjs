// The user's theme and keys, as Pi's library holds them. In the terminal, both are the host's.
import { pi, tui } from "./library.mjs";

/** @import { Theme } from "@earendil-works/pi-coding-agent" */
/** @import { Host, Message } from "./channel.mjs" */

const SLOTS = ["@earendil-works", "@mariozechner"].map((scope) => Symbol.for(`${scope}/pi-coding-agent:theme`));
/** @returns {Theme} */
const current = () => Reflect.get(globalThis, SLOTS[0] ?? "");
let chosen = "";
let version = -1;
let isFresh = false;

/** The theme in use, whichever that is at the time. @type {Theme} */
export const theme = new Proxy(/** @type {any} */ ({}), { get: (_, name) => Reflect.get(current(), name) });

/** Go by the setting, until the host has said what it uses. @param {string | undefined} name */
export function useThemeSetting(name = "system") {
	if (name !== chosen && version < 0) pi.initTheme(name);
	chosen = name;
}

/** Catch up with the host, at most once until the event loop turns. Return a number that changes with the look.
 * @param {Host} host */
export function followLook(host) {
	if (isFresh) return version;
	isFresh = true;
	setImmediate(() => {
		isFresh = false;
	});
	const look = host.read("look", { known: version });
	if (!look) return version;
	version = look.version;
	install(themeOf(look.theme));
	const own = Object.entries(look.keys).map(([action, defaultKeys]) => [action, { defaultKeys }]);
	const keys = new tui.KeybindingsManager({ ...tui.TUI_KEYBINDINGS, ...Object.fromEntries(own) });
	tui.setKeybindings(Object.assign(keys, { getEffectiveConfig: () => keys.getResolvedBindings() }));
	return version;
}

/** @returns {any} */
export function keybindings() {
	return tui.getKeybindings();
}

/** @param {Host} host @returns {{name: string, path: string | undefined}[]} */
export function allThemes(host) {
	const named = host.read("themes").map((/** @type {Message} */ { name, path }) => ({ name, path }));
	named.sort((/** @type {Message} */ one, /** @type {Message} */ other) => one.name.localeCompare(other.name));
	return [{ name: "system", path: undefined }, ...named];
}

/** @param {Host} host @param {string} name */
export function themeNamed(host, name) {
	const found = host.read("themes").find((/** @type {Message} */ each) => each.name === name);
	return found || name === "system" ? themeOf(found) : undefined;
}

/** @param {Host} host @param {string | Theme} wanted */
export function setTheme(host, wanted) {
	try {
		const isName = typeof wanted === "string";
		host.read(
			"set_theme",
			isName ? { name: wanted, colors: null } : { name: wanted.name ?? "", colors: colorsOf(wanted) },
		);
	} catch (error) {
		return { success: false, error: /** @type {Error} */ (error).message };
	}
	isFresh = false;
	followLook(host);
	return { success: true };
}

/** @param {Theme} chosen */
function install(chosen) {
	for (const slot of SLOTS) Reflect.set(globalThis, slot, chosen);
}

/** @param {Message | undefined} fields of one of the host's themes; without any, the terminal's own colours */
function themeOf(fields) {
	const inUse = current();
	if (!fields) {
		pi.initTheme("system"); // the library has no other way to make this one
		const system = current();
		install(inUse);
		return system;
	}
	const { name, path: sourcePath, appearance, colors } = fields;
	const options = { name, sourcePath, appearance: appearance ?? undefined };
	return new pi.Theme(colors, colors, inUse.getColorMode(), options); // it sorts them by role itself
}

/** Read a theme's colours back from its escape sequences: hex, a palette index, or empty. @param {Theme} given */
function colorsOf(given) {
	const sequences = [...Reflect.get(given, "fgAnsi"), ...Reflect.get(given, "bgAnsi")];
	return Object.fromEntries(
		sequences.map(([role, sequence]) => {
			const [first = 0, kind, ...parts] = (sequence.match(/\d+/g) ?? []).map(Number);
			if (kind === 2) return [role, `#${Buffer.from(parts).toString("hex")}`];
			if (kind === 5) return [role, parts[0]];
			return [role, first % 10 === 9 ? "" : (first % 10) + (first >= 90 ? 8 : 0)];
		}),
	);
}
