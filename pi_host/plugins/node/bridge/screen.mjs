// Components, laid out by Pi's terminal library on no terminal: lines go to the host, and keys come back.
import { work } from "./channel.mjs";
import { borrowTerminal, returnTerminal, writeToTerminal } from "./lending.mjs";
import { tui } from "./library.mjs";
import { followLook, theme } from "./look.mjs";

/** @import { Component, TUI } from "@earendil-works/pi-tui" */
/** @import { Theme } from "@earendil-works/pi-coding-agent" */
/** @import { Host, Message } from "./channel.mjs" */
/** @import { Editor } from "./editor.mjs" */
/** @typedef {Component & {dispose?(): void}} Part */

const DIALOG = "dialog";
const EDITOR = "editor";
const MIN_ROWS = 8;
const ROWS_AROUND = 5; // the host's rules and footer

export class Screen extends tui.TuiMainScreen {
	/** @type {Map<string, {place: string, part: Part}>} */
	#placed = new Map();
	/** @type {Map<string, string>} */
	#sent = new Map();
	/** @type {Set<(value?: unknown) => void>} What ends each `custom` that is open. */
	#open = new Set();
	/** @type {Set<(data: string) => Message | undefined>} */
	#watchers = new Set();
	#keys = new tui.StdinBuffer();
	#closing = new AbortController();
	#asides = 0;
	/** @type {Editor | undefined} */
	#editor;
	#floating = "[[],false]";
	#look;
	#inline;
	#size;
	#host;

	/** @param {Host} host */
	constructor(host) {
		const { width, height } = host.read("status");
		const size = { width, height };
		const inline = new Set();
		/** @type {Message} */
		const terminal = {
			get columns() {
				return size.width;
			},
			get rows() {
				return inline.size ? Math.max(MIN_ROWS, size.height - ROWS_AROUND) : size.height;
			},
			write: writeToTerminal,
			kittyProtocolActive: false,
		};
		super(/** @type {any} */ (new Proxy(terminal, { get: (it, name) => Reflect.get(it, name) ?? (() => {}) })));
		this.#host = host;
		this.#size = size;
		this.#resize(width, height);
		this.#inline = inline;
		this.#look = followLook(host);
		this.#keys.on("data", (data) =>
			this.#guarded("a key", () => {
				Reflect.get(this, "handleTerminalInput").call(this, data);
				this.#editor?.share();
			}),
		);
		this.#keys.on("paste", (text) => this.#keys.emit("data", `\x1b[200~${text}\x1b[201~`));
		work.exit(() => void this.#listen().catch(() => {}));
	}

	get editor() {
		return this.#editor;
	}

	/** @override */
	start() {
		returnTerminal(this.#host);
	}

	/** @override */
	stop() {
		borrowTerminal(this.#host);
	}

	close() {
		for (const end of this.#open) end();
		for (const { part } of this.#placed.values()) part.dispose?.();
		returnTerminal(this.#host);
		this.#closing.abort();
	}

	/** @param {Editor | undefined} editor */
	setEditor(editor) {
		const focused = this.getFocusedComponent();
		if (!focused || focused === this.#editor?.component) this.setFocus(editor?.component ?? null);
		this.#editor = editor;
		this.#send(EDITOR, EDITOR, undefined); // so that the host takes it for a new one
		this.doRender();
	}

	/** @param {string} key @param {string} place @param {((on: TUI, theme: Theme) => Part) | undefined} factory */
	place(key, place, factory) {
		this.#placed.get(key)?.part.dispose?.();
		this.#placed.delete(key);
		if (factory) this.#placed.set(key, { place, part: factory(this, theme) });
		else this.#send(key, place, undefined);
		this.requestRender();
	}

	/** It hears the keys that come here, and is asked about those for the host's editor.
	 * @override @param {(data: string) => Message | undefined} watcher */
	addInputListener(watcher) {
		super.addInputListener(watcher);
		this.#watchers.add(watcher);
		this.#send("keys", "keys", []);
		return () => this.removeInputListener(watcher);
	}

	/** @override @param {(data: string) => Message | undefined} watcher */
	removeInputListener(watcher) {
		super.removeInputListener(watcher);
		this.#watchers.delete(watcher);
		if (!this.#watchers.size) this.#send("keys", "keys", undefined);
	}

	/** The host shows one dialog at a time, so ours steps aside for its. @param {() => Promise<any>} ask */
	async aside(ask) {
		this.#asides++;
		this.doRender();
		try {
			return await ask();
		} finally {
			this.#asides--;
			this.requestRender();
		}
	}

	/** @param {(on: TUI, done: (value?: any) => void) => Part | Promise<Part>} factory @param {Message} options
	 * @returns {Promise<any>} */
	async custom(factory, { overlay, overlayOptions, onHandle }) {
		const over = new AbortController();
		const { promise, resolve, reject } = Promise.withResolvers();
		/** @param {unknown} [value] */
		const end = (value) => {
			over.abort();
			resolve(value);
		};
		this.#open.add(end);
		if (!overlay) this.#inline.add(end);
		// While this is unanswered, the call's time does not run out.
		this.#host.ask("await_user", {}, AbortSignal.any([over.signal, this.#closing.signal])).catch(reject);
		work.getStore()?.signal.addEventListener("abort", () => end(), { signal: over.signal });
		/** @type {Part | undefined} */
		let part;
		let handle;
		try {
			part = await factory(this, end);
			if (over.signal.aborted) return await promise;
			if (overlay) {
				const given = typeof overlayOptions === "function" ? overlayOptions() : overlayOptions;
				handle = this.showOverlay(part, given ?? { width: Reflect.get(part, "width") });
				onHandle?.(handle);
			} else {
				this.addChild(part);
				this.setFocus(part);
			}
			this.requestRender();
			return await promise;
		} finally {
			over.abort();
			this.#open.delete(end);
			this.#inline.delete(end);
			handle?.hide();
			if (part && !overlay) {
				this.removeChild(part);
				if (this.getFocusedComponent() === part) this.setFocus(this.children.at(-1) ?? null);
			}
			part?.dispose?.();
			this.doRender();
		}
	}

	/** @override @returns {void} */
	doRender() {
		if (this.#closing.signal.aborted) return;
		const { columns } = this.terminal;
		const look = followLook(this.#host);
		if (look !== this.#look) this.#invalidateAll();
		this.#look = look;
		if (!this.getFocusedComponent() && this.#editor) this.setFocus(this.#editor.component);
		for (const [key, { place, part }] of this.#placed) {
			const lines = this.#drawn(key, part, columns);
			if (!lines) this.#placed.delete(key);
			this.#send(key, place, lines);
		}
		const typed = this.#editor && this.#drawn("the editor", this.#editor, columns);
		if (this.#editor && !typed) return this.setEditor(undefined);
		this.#send(EDITOR, EDITOR, typed);
		const inline = this.children.at(-1);
		const lines = inline && this.#drawn("ui.custom", inline, columns);
		const boxes = this.#guarded("drawing an overlay", () => this.#boxes());
		if ((inline && !lines) || !boxes) for (const end of this.#open) end();
		this.#send(DIALOG, DIALOG, this.#asides ? undefined : lines);
		this.#float(boxes ?? []);
	}

	/** Lay the overlays out on an empty screen, and cut each from it. */
	#boxes() {
		// Above the screen's own rows, Pi adds as many as an overlay is too tall.
		const screen = this.compositeOverlays([], this.#size.width, this.#size.height).slice(-this.#size.height);
		/** @type {{row: number, col: number, width: number, height: number}[]} */
		const places = Reflect.get(this, "renderedOverlayLayouts");
		return places.map(({ row, col, width, height }) => {
			const lines = screen.slice(row, row + height).map((line) => tui.sliceByColumn(line, col, width));
			return { row: Math.floor(row), column: Math.floor(col), width: Math.floor(width), lines };
		});
	}

	/** @param {Message[]} boxes */
	#float(boxes) {
		const focused = this.getFocusedComponent();
		const hasFocus = boxes.length > 0 && Boolean(focused) && focused !== this.#editor?.component;
		const now = JSON.stringify([boxes, hasFocus]);
		if (now !== this.#floating) work.exit(() => this.#host.tell("float", { boxes, has_focus: hasFocus }));
		this.#floating = now;
	}

	/** Some components ask `process.stdout` for the size, as that is the terminal in Pi.
	 * @param {number} width @param {number} height */
	#resize(width, height) {
		Object.assign(this.#size, { width, height });
		Object.assign(process.stdout, { columns: width, rows: height });
	}

	#invalidateAll() {
		this.#guarded("drawing", () => {
			this.invalidate();
			this.#editor?.invalidate();
			for (const { part } of this.#placed.values()) part.invalidate?.();
		});
	}

	/** @param {string} what @param {Pick<Component, "render">} part @param {number} width */
	#drawn(what, part, width) {
		return this.#guarded(`drawing ${what}`, () => this.resolveFakeCursors(part.render(width)));
	}

	/** Run an extension's code, and report its failure. @template T @param {string} during @param {() => T} run */
	#guarded(during, run) {
		try {
			return run();
		} catch (error) {
			this.#host.report(during, error instanceof Error ? error.message : String(error));
			return undefined;
		}
	}

	/** @param {string} key @param {string} place @param {string[] | undefined} lines */
	#send(key, place, lines) {
		const now = lines ? JSON.stringify([place, lines]) : "";
		if (now === (this.#sent.get(key) ?? "") || this.#closing.signal.aborted) return;
		this.#sent.set(key, now);
		work.exit(() => this.#host.tell("draw", { key, place, lines }));
	}

	async #listen() {
		for (;;) {
			const input = await this.#host.ask("next_input", this.#size, this.#closing.signal);
			if (!input) return;
			const { width, height, keys, typed, dismissed } = input;
			if (width !== this.#size.width) this.#invalidateAll();
			this.#resize(width, height);
			this.#guarded("the editor", () => this.#editor?.hear(input));
			if (typed) this.#guarded("a key", () => this.#offer(typed));
			if (keys) this.#keys.process(keys);
			if (dismissed === DIALOG) for (const end of this.#open) end();
			if (dismissed === EDITOR) this.setEditor(undefined);
			if (dismissed === "terminal") this.start();
			this.requestRender();
		}
	}

	/** A key on its way to the host's editor. @param {{id: number, data: string}} typed */
	#offer({ id, data }) {
		const taken = [...this.#watchers].some((watcher) => watcher(data)?.consume);
		this.#host.tell("judge_key", { number: id, taken });
	}
}
