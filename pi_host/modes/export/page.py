"""The exported page: a header, the tree, and an article for each entry on any branch."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path, PurePath

from pi_host.agent.saved.archive import name_of
from pi_host.agent.saved.labels import labels
from pi_host.kernel.history import messages_in
from pi_host.kernel.session import Entry, Node, Session
from pi_host.modes.calls import TRUNCATED, Message
from pi_host.modes.export.articles import Article, article, model_of
from pi_host.modes.export.colors import Theme, theme_styles
from pi_host.modes.export.markup import Html, folded, tag
from pi_host.modes.outline import SPOKEN, calls_in, outline

MAX_INDENT = 12
_EVENTS = ("model_change", "thinking_level_change", "context_edit", "message/system")


def page(tree: Session, light: Theme, dark: Theme) -> str:
    script, style = ((Path(__file__).parent / name).read_text("utf-8") for name in ("page.js", "page.css"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    title = name_of(tree) or f"Session in {PurePath(str(tree.header.get('cwd'))).name or '/'}"
    entries = _Entries(tree)
    links, articles = entries.drawn()
    header = tag("header", tag("h1", title), tag("dl", *_facts(tree, entries)))
    body = tag(
        "body",
        tag("nav", folded("Session tree", *links, open=""), aria_label="Session tree"),
        tag("main", header, *articles, data_leaf=entries.nearest(tree.leaf)),
        tag("script", Html(script)),
    )
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="generator" content="pi-host">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f"{tag('title', title)}{tag('style', Html(style + theme_styles(light, dark)))}{body}</html>"
    )


class _Entries:
    def __init__(self, tree: Session) -> None:
        self._tree = tree
        added = tree.every("custom_message", "message/custom")
        self.hidden = {each["id"] for each in added if not messages_in(each)[-1].get("display", True)}
        self.models: dict[str, None] = {}
        self._calls: dict[str, dict[str, Message]] = {}  # by each reply's id
        self._answered: dict[str, set[str]] = defaultdict(set)  # each reply's calls that have a result
        for node in tree.nodes:
            if node.kind == "message/toolResult":
                self._answered[self._reply_before(node)].add(tree.entry(node)["message"]["toolCallId"])

    def is_shown(self, node: Node) -> bool:
        return node.kind in (*SPOKEN, *_EVENTS) and node.id not in self.hidden

    def nearest(self, node: Node | None) -> str:
        """The id of it, or of its closest ancestor that is shown."""
        return (
            next((each.id for each in self._tree.ancestry(node) if self.is_shown(each)), "") if node else ""
        )

    def drawn(self) -> tuple[list[Html], list[Html]]:
        tree, links, articles = self._tree, [], []
        marks = labels(tree)
        lines = list(outline(tree, self.is_shown))
        branches = _Branches({node.id: self.nearest(tree.parent(node)) for node, _, _ in lines})
        for number, (node, depth, forks) in enumerate(lines):
            entry, anchor = tree.entry(node), f"entry-{number}"
            shown, more = self._article(node, entry)
            kind = "event" if node.kind in _EVENTS else node.kind.removeprefix("message/")
            faults = set(filter(None, shown.faults))
            kind += " faulty" if faults - {TRUNCATED} else " truncated" * bool(faults)
            label = [tag("mark", marks[node.id])] if node.id in marks else []
            place = {"style": f"--depth:{min(depth, MAX_INDENT)}", "class_": kind + " fork" * forks}
            words = tag("b", shown.heading[:80]), " ", shown.gist[:80]
            links.append(tag("a", *label, *words, href=f"#{anchor}", data_id=node.id, **place))
            branches.link(node.id, tag("a", *words, href=f"#{anchor}"))
            heading = tag(
                "h2",
                tag("b", shown.heading),
                *(tag("span", note) for note in shown.notes if note),
                *(tag("span", fault, class_="fault") for fault in shown.faults if fault),
                *label,
                _time(entry.get("timestamp")),
            )
            more |= {"id": anchor, "data_id": node.id, "data_parent": branches.parents[node.id]}
            articles.append(
                tag("article", branches.title(node.id), heading, *shown.body, class_=kind, **more)
            )
        return links, articles

    def _reply_before(self, node: Node) -> str:
        return next((each.id for each in self._tree.ancestry(node) if each.kind == "message/assistant"), "")

    def _article(self, node: Node, entry: Entry) -> tuple[Article, dict[str, str]]:
        """With, for a result, the attributes that name its call."""
        message: Message = entry.get("message") or {}
        call, names = None, {}
        if node.kind == "message/assistant":
            self._calls[node.id], self.models[model_of(message)] = calls_in(message), None
        elif node.kind == "message/toolResult":
            reply = self._reply_before(node)
            call = self._calls.get(reply, {}).get(message["toolCallId"])
            names = {"data_reply": reply, "data_answers": message["toolCallId"]}
        earlier = (each for each in self._tree.ancestry(node) if each.kind == node.kind and each is not node)
        is_first_prompt = node.kind == "message/system" and not any(earlier)
        return article(entry, call, self._answered[node.id], is_first_prompt=is_first_prompt), names


class _Branches:
    """The titles that tell branches apart, which follow one another when scripts are off."""

    def __init__(self, parents: dict[str, str]) -> None:
        self.parents = parents  # each shown entry's closest shown ancestor, by id
        self._children: dict[str, list[str]] = defaultdict(list)
        self._links: dict[str, Html] = {}
        for id_, parent in parents.items():
            self._children[parent].append(id_)

    def link(self, id_: str, link: Html) -> None:
        """Note the link by which a later branch leads back to an entry."""
        self._links[id_] = link

    def title(self, id_: str) -> Html:
        """Return the title of the branch that an entry begins, which is empty if it begins none."""
        parent = self.parents[id_]
        siblings = self._children[parent]
        if len(siblings) < 2:
            return Html()
        origin = ["after ", self._links[parent]] if parent in self._links else ["from the start"]
        number = f"Branch {siblings.index(id_) + 1} of {len(siblings)}"
        return tag("p", number, " ", tag("span", *origin, class_="origin"), class_="branches")


def _facts(tree: Session, entries: _Entries) -> Iterator[Html]:
    parent, hidden = tree.header.get("parentSession"), len(entries.hidden)
    has_prompt = any(node.kind == "message/system" for node in tree.nodes)
    facts = {
        "Folder": tree.header.get("cwd"),
        "Started": _time(tree.header.get("timestamp")),
        "Models": ", ".join(filter(None, entries.models)),
        "Forked from": parent and PurePath(str(parent)).stem,
        "System prompt": "not recorded in this session" * (not has_prompt),
        "Left out": f"{hidden} hidden message{'s' * (hidden > 1)} from extensions to the model"
        * bool(hidden),
        "Damaged": "lines of the session file could not be read, and are missing" * bool(tree.warnings),
    }
    for name, value in facts.items():
        if value:
            yield from (tag("dt", name), tag("dd", value))


def _time(stamp: object) -> Html:
    """The script puts it in the reader's own zone."""
    try:
        moment = datetime.fromisoformat(str(stamp)).astimezone(UTC)
    except (ValueError, OverflowError):
        return Html()
    return tag("time", f"{moment:%d %b %Y, %H:%M} UTC", datetime=moment.isoformat())
