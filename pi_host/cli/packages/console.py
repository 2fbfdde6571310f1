"""A change of packages as the user of a command line sees it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pi_host.cli.output import note, result, result_json
from pi_host.cli.packages.options import stop_progress
from pi_host.packages import prompts
from pi_host.packages.changing import Choices
from pi_host.packages.manager import Manager
from pi_host.packages.notes import Note
from pi_host.packages.resolve.plan import Plan


@dataclass(frozen=True)
class Console:
    """The audience of `carry_out` that prints what it is told, and asks in the terminal."""

    manager: Manager
    choices: Choices
    as_json: bool

    @property
    def can_answer(self) -> bool:
        """Whether there is a terminal."""
        return prompts.has_terminal()

    def tell(self, remark: Note, /) -> None:
        """Print a remark on stderr."""
        stop_progress()
        note(str(remark))

    def choose(self, question: str, others: Mapping[str, str], *, default: bool) -> str:
        """Ask in the terminal."""
        stop_progress()
        return prompts.choose(question, others, default=default)

    def line(self, prompt: str) -> str:
        """Read a line from the terminal."""
        return prompts.line(prompt)

    def settled(self, plans: Sequence[Plan]) -> None:
        """Print what changed, and then see to the settings that the new packages require."""
        stop_progress()
        self._print_changes(plans)
        if self.choices.installs and any(plan.changes for plan in plans):
            from pi_host.cli.packages.settings import after_change

            after_change(self.manager, plans, may_ask=self.can_answer and not self.choices.yes)

    def _print_changes(self, plans: Sequence[Plan]) -> None:
        changes = [(change, plan.scope) for plan in plans for change in plan.changes]
        rewritten = [str(plan.scope.settings_path) for plan in plans if plan.settings]
        if self.as_json:
            events = [change.event(scope) for change, scope in changes]
            held = [each.event(plan.scope) for plan in plans for each in plan.held]
            report = {"dryRun": self.choices.dry_run, "changes": events}
            result_json(report | {"heldBack": held} if held else report)
        elif changes:
            result("\n".join(f"{change} ({scope.name})" for change, scope in changes))
        elif rewritten:
            note(f"Only the entries in {' and '.join(rewritten)} change: what is installed stays.")
        elif not any(plan.writes_lock or plan.servers or plan.notes for plan in plans):
            files = " or ".join(str(plan.scope.settings_path) for plan in plans)
            is_empty = plans and not any(plan.after.entries or plan.after.packages for plan in plans)
            note(f"No packages are listed in {files}." if is_empty else "Everything is up to date.")
        if self.choices.dry_run:
            note("This was a dry run: nothing was changed.")
