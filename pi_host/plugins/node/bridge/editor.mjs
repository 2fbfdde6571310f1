// An extension's editor. It gets every key, and tells the host of its text and of what its keys stand for.
import { work } from "./channel.mjs";
import { pi } from "./library.mjs";
import { keybindings, theme } from "./look.mjs";

/** @import { AutocompleteProvider, EditorComponent, TUI } from "@earendil-works/pi-tui" */
/** @import { Host, Message } from "./channel.mjs" */
/** @typedef {NonNullable<ReturnType<import("@earendil-works/pi-coding-agent").ExtensionUIContext["getEditorComponent"]>>} Factory */

const ACTIONS = [
	"app.suspend",
	"app.thinking.cycle",
	"app.thinking.toggle",
	"app.model.cycleForward",
	"app.model.cycleBackward",
	"app.model.select",
	"app.tools.expand",
	"app.editor.external",
	"app.message.copy",
	"app.message.dequeue",
	"app.session.new",
	"app.session.tree",
	"app.session.fork",
	"app.session.resume",
	"tui.altScreen.search",
];

export class Editor {
	/** @type {EditorComponent & Message} */
	component;
	#host;
	#shared;
	#level = "off";

	/** @param {Host} host @param {TUI} screen @param {Factory} factory @param {string} text @param {Message} settings */
	constructor(host, screen, factory, text, settings) {
		this.#host = host;
		this.#shared = text;
		const colors = {
			borderColor: (/** @type {string} */ line) => theme.fg("borderMuted", line),
			selectList: pi.getSelectListTheme(),
		};
		const component = /** @type {EditorComponent & Message} */ (factory(screen, colors, keybindings()));
		this.component = component;
		component.setText(text);
		component.onChange = () => this.share();
		component.onSubmit = (said) => this.#enter(said, "tui.input.submit");
		component.setPaddingX?.(settings.editorPaddingX ?? 0);
		component.setAutocompleteMaxVisible?.(settings.autocompleteMaxVisible ?? 5);
		if (component.borderColor) component.borderColor = (line) => this.#border(line);
		if (component.actionHandlers instanceof Map) this.#bindActions();
	}

	get text() {
		return this.component.getExpandedText?.() ?? this.component.getText();
	}

	/** @param {number} width */
	render(width) {
		this.#level = this.#host.read("status").thinkingLevel;
		return this.component.render(width);
	}

	invalidate() {
		this.component.invalidate?.();
	}

	/** @param {AutocompleteProvider} provider */
	completeWith(provider) {
		this.component.setAutocompleteProvider?.(provider);
	}

	/** Take the text or the history that the host has sent. @param {Message} news */
	hear({ text, history = [] }) {
		for (const said of history) this.component.addToHistory?.(said);
		if (text === undefined) return;
		this.#shared = text;
		this.component.setText(text);
	}

	/** Tell the host of the text, if it has changed, and of an action. @param {string} [action] */
	share(action) {
		const { text } = this;
		if (text !== this.#shared || action) work.exit(() => this.#host.tell("edited", { text, action }));
		this.#shared = text;
	}

	#bindActions() {
		const { component } = this;
		component.onEscape ??= () => this.share("app.interrupt");
		component.onCtrlD ??= () => this.share("app.exit");
		component.onPasteImage ??= () => this.share("app.clipboard.pasteImage");
		for (const action of ACTIONS) component.actionHandlers.set(action, () => this.share(action));
		component.actionHandlers.set("app.message.followUp", () => this.#enter(this.text, "app.message.followUp"));
		component.actionHandlers.set("app.clear", () => {
			component.setText("");
			this.share("app.clear");
		});
	}

	/** @param {string} text @param {string} action */
	#enter(text, action) {
		if (!text.trim()) return;
		this.component.addToHistory?.(text.trim());
		this.component.setText("");
		this.#shared = "";
		work.exit(() => this.#host.tell("edited", { text, action }));
	}

	/** @param {string} line */
	#border(line) {
		const isCommand = this.#shared.trimStart().startsWith("!");
		const paint = isCommand
			? theme.getBashModeBorderColor()
			: theme.getThinkingBorderColor(/** @type {any} */ (this.#level));
		return paint(line);
	}
}
