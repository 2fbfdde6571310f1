"""Completions from extensions for our editor, and ours for theirs."""

import os
from collections.abc import Callable, Collection
from functools import partial
from typing import Any

from prompt_toolkit.completion import Completion
from prompt_toolkit.document import Document

from pi_host.agent.turns.conversation import split_command
from pi_host.agent.workspace.loaded import Workspace
from pi_host.modes.tui.input.completion import Argument, Completions, FileName, Suggestion, last_word
from pi_host.modes.tui.input.ranking import MAX_OFFERED
from pi_host.plugins.manager import Declared
from pi_host.plugins.plugin import Plugin
from pi_host.plugins.shapes import conforms, is_texts


class Suggestions:
    def __init__(
        self, completions: Completions, workspace: Callable[[], Workspace], built_in: Collection[str]
    ) -> None:
        self._completions, self._workspace, self._built_in = completions, workspace, built_in
        completions.of_extensions = self._of_extensions
        completions.has_extensions = lambda: bool(workspace().plugins.chain("suggest"))

    async def completions(self, plugin: Plugin, before: str, forced: bool) -> dict[str, Any] | None:
        """Return what we would offer after some text, as Pi's `AutocompleteSuggestions`."""
        found = await self._completions.own(Document(before), forced=forced)
        found = [each for each in found if self._may_see(plugin, each, split_command(before)[0])]
        if not found:
            return None
        prefix = before[len(before) + found[0].start_position :]
        is_command = prefix == before and not isinstance(found[0], FileName)
        items = [
            {
                "value": each.display_text if is_command else each.text.rstrip(" "),
                "label": each.display_text,
                "description": each.display_meta_text,
            }
            for each in found
        ]
        return {"items": items, "prefix": prefix}

    def _may_see(self, plugin: Plugin, offer: Completion, command: str) -> bool:
        """A confined extension learns no name of a file or command that it could not have learnt itself."""
        grant = plugin.grant
        if not grant:
            return True
        if isinstance(offer, FileName):
            return grant.may_read(self._workspace().places.cwd / os.path.expanduser(offer.display_text))
        if isinstance(offer, Argument) and command not in self._built_in:
            declared = self._workspace().plugins.named["commands"].get(command)
            return declared is not None and declared.owner == plugin.owner
        return grant.may_see_tools or offer.text.strip() in (f"/{name}" for name in self._built_in)

    async def _of_extensions(self, document: Document, forced: bool) -> list[Completion] | None:
        """Return the offers of the last extension that has its own, or None to leave it to us."""
        plugins = self._workspace().plugins
        place = {"before": document.text_before_cursor, "after": document.text_after_cursor}
        for provider in reversed(plugins.chain("suggest")):
            is_triggered = last_word(document)[:1] in provider.spec["on"] or document.text.startswith("/")
            if not (forced or is_triggered):
                continue
            match await plugins.ask(provider, "suggest", place | {"forced": forced}):
                case {"prefix": str(prefix), "items": items} if conforms(items, list[dict[str, str]]):
                    self._note_author(provider)
                    return [
                        Suggestion(item, prefix, partial(self._apply, provider, place | {"index": index}))
                        for index, item in enumerate(items[:MAX_OFFERED])
                    ]
        return None

    async def _apply(self, provider: Declared, choice: dict[str, Any]) -> Document | None:
        parts = await self._workspace().plugins.ask(provider, "accept", choice)
        self._note_author(provider)  # again, since another line may have been entered meanwhile
        return Document("".join(parts), len(parts[0])) if is_texts(parts) and parts else None

    def _note_author(self, provider: Declared) -> None:
        if provider.plugin.grant:
            self._workspace().view.draft_author = provider.owner.name
