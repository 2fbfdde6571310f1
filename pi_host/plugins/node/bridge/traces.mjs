// Stack traces that give places in the sources, and not in what was compiled of them.
import { SourceMap } from "node:module";

/** @import { SourceMapping } from "node:module" */
/** @typedef {{readMap: () => string, place: (found: SourceMapping) => string, map?: SourceMap}} Mapped */

/** @type {Map<string, Mapped>} By the name that V8 has for a script. A map is read only if a trace needs it. */
const scripts = new Map();
const formatTrace = Error.prepareStackTrace;

/** @param {string} script @param {Mapped["readMap"]} readMap @param {Mapped["place"]} place words what the map gives */
export function mapTraces(script, readMap, place) {
	if (!scripts.size) Error.prepareStackTrace = (error, frames) => formatTrace(error, frames.map(inSource));
	if (!scripts.has(script)) scripts.set(script, { readMap, place });
}

/** @param {NodeJS.CallSite} frame @returns {any} the frame, or its text */
function inSource(frame) {
	const script = frame.getFileName() ?? "";
	const mapped = scripts.get(script);
	if (!mapped) return frame;
	mapped.map ??= new SourceMap(JSON.parse(mapped.readMap()));
	const [line, column] = [frame.getLineNumber() ?? 1, frame.getColumnNumber() ?? 1];
	const found = mapped.map.findEntry(line - 1, column - 1);
	if (!("originalLine" in found)) return frame;
	return String(frame).replace(`${script}:${line}:${column}`, () => mapped.place(found));
}
