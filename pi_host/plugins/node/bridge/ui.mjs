// `ctx.ui`.
import { stripVTControlCharacters } from "node:util";
import { Completion } from "./completion.mjs";
import { Editor } from "./editor.mjs";
import { footerData } from "./footer.mjs";
import { tui } from "./library.mjs";
import { allThemes, keybindings, setTheme, theme, themeNamed } from "./look.mjs";
import { Screen } from "./screen.mjs";

/** @import { ExtensionUIContext, ExtensionUIDialogOptions } from "@earendil-works/pi-coding-agent" */
/** @import { Host, Message } from "./channel.mjs" */

const MAX_WIDGET_LINES = 10;
/** @type {Map<string, string>} */
const statuses = new Map();
/** @type {{factory: import("./editor.mjs").Factory, screen: Screen, completion: Completion} | undefined} */
let ownEditor;

export class Ui {
	/** @type {Screen | undefined} */
	#screen;
	#host;
	#facts;
	#changed;

	/** @param {Host} host @param {() => Message} facts @param {() => void} changed is told of a new declaration */
	constructor(host, facts, changed) {
		this.#host = host;
		this.#facts = facts;
		this.#changed = changed;
		this.completion = new Completion(host);
	}

	close() {
		if (ownEditor?.screen === this.#screen) ownEditor = undefined;
		this.completion.close();
		this.#screen?.close();
	}

	/** @param {Screen | undefined} screen @param {import("./editor.mjs").Factory | undefined} factory */
	#setEditor(screen, factory) {
		if (!screen) return;
		const text = this.#host.readOr("editor_text", "");
		const editor = factory && new Editor(this.#host, screen, factory, text, this.#facts().settings ?? {});
		editor?.completeWith(this.completion.whole());
		if (ownEditor?.screen !== screen) ownEditor?.screen.setEditor(undefined);
		ownEditor = factory && { factory, screen, completion: this.completion };
		screen.setEditor(editor);
	}

	/** @returns {ExtensionUIContext} */
	context() {
		const host = this.#host;
		const inTerminal = this.#facts().mode === "tui";
		// As in Pi, components are for the terminal alone.
		const screen = () => {
			if (inTerminal) this.#screen ??= new Screen(host);
			return this.#screen;
		};
		/** @param {unknown} text */
		const words = (text) => (inTerminal ? stripVTControlCharacters(String(text)) : String(text));
		/** @param {string} method @param {Message} params @param {ExtensionUIDialogOptions} [options] */
		const dialog = (method, params, { signal, timeout } = {}) => {
			const limits = [signal, timeout ? AbortSignal.timeout(timeout) : undefined].filter((it) => it !== undefined);
			const ask = () => host.ask(method, { ...params, title: words(params.title) }, AbortSignal.any(limits));
			return this.#screen ? this.#screen.aside(ask) : ask();
		};
		/** @param {string} place @param {string | undefined} text */
		const label = (place, text) => host.tell("draw", { key: place, place, lines: text ? [text] : undefined });
		const working = { mark: "", text: "" };
		const showWork = () => label("working", `${working.mark} ${working.text}`.trim());
		return {
			select: async (title, options, how) =>
				dialog("select", { title, options: options.map(words) }, how).then((said) =>
					options.find((each) => words(each) === said),
				),
			confirm: async (title, message, how) =>
				Boolean(await dialog("confirm", { title, message: words(message ?? "") }, how)),
			input: (title, placeholder = "", how = {}) => dialog("input", { title, placeholder }, how),
			editor: (title, prefill = "") => dialog("editor", { title, prefill }),
			notify: (message, level) =>
				host.tell("notify", {
					message: words(message),
					level: level === "warning" || level === "error" ? level : "info",
				}),
			setStatus(key, text) {
				text === undefined ? statuses.delete(key) : statuses.set(key, text);
				host.tell("set_status", { key, text: text && words(text) });
			},
			setWidget(key, content, options) {
				if (!inTerminal && typeof content !== "function") return host.tell("set_widget", { key, lines: content });
				const text = () => new tui.Text(Array.from(Object(content)).slice(0, MAX_WIDGET_LINES).join("\n"), 1, 0);
				screen()?.place(`widget ${key}`, options?.placement ?? "aboveEditor", Array.isArray(content) ? text : content);
			},
			setHeader: (factory) => screen()?.place("header", "header", factory),
			setFooter: (factory) =>
				screen()?.place("footer", "footer", factory && ((on, colors) => factory(on, colors, footerData(statuses)))),
			custom: async (factory, options) =>
				screen()?.custom((on, done) => factory(on, theme, keybindings(), done), options ?? {}),
			onTerminalInput: (handler) => screen()?.addInputListener(handler) ?? (() => {}),
			setTitle: (title) => label("title", title),
			setWorkingMessage(text = "") {
				working.text = text;
				showWork();
			},
			setWorkingIndicator(options) {
				working.mark = options?.frames?.[0] ?? "";
				showWork();
			},
			setWorkingVisible: (visible) => label("workingHidden", visible ? undefined : "yes"),
			setHiddenThinkingLabel: (text) => label("thinking", text),
			setEditorText: (text) => host.tell("set_editor_text", { text }),
			pasteToEditor: (text) => host.tell("set_editor_text", { text: host.read("editor_text") + text }),
			getEditorText: () => host.readOr("editor_text", ""),
			addAutocompleteProvider: (wrapper) => {
				if (!inTerminal) return;
				this.completion.add(wrapper);
				ownEditor?.screen.editor?.completeWith(ownEditor.completion.whole());
				this.#changed();
			},
			setEditorComponent: (factory) => this.#setEditor(factory || ownEditor ? screen() : undefined, factory),
			getEditorComponent: () => ownEditor?.factory,
			theme,
			getAllThemes: () => (inTerminal ? allThemes(host) : []),
			getTheme: (name) => (inTerminal ? themeNamed(host, name) : undefined),
			setTheme: (wanted) => (inTerminal ? setTheme(host, wanted) : { success: false, error: "there is no terminal" }),
			getToolsExpanded: () => host.read("status").expanded,
			setToolsExpanded: (expanded) => host.tell("set_expanded", { expanded: Boolean(expanded) }),
		};
	}
}
