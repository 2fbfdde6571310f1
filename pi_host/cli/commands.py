"""Where each subcommand lives. Only the module of the one in hand is imported."""

from typing import NamedTuple


class Family(NamedTuple):
    """The subcommands of one module, which defines each as `NAME_command`."""

    module: str  # within pi_host.cli
    topic: str  # the row of `pi --help` that lists them
    commands: str  # separated by spaces


FAMILIES = [
    Family("search", "find packages", "search"),
    Family("packages.marketplaces", "find packages", "marketplace"),
    Family(
        "packages.install",
        "change packages",
        "install remove uninstall update rollback confine grant revoke import store",
    ),
    Family("packages.listing", "look at packages", "list outdated why config"),
    Family("packages.info", "review packages", "info accept"),
    Family("security.audit", "review packages", "audit sbom"),
    Family("security.diff", "review packages", "diff"),
    Family("security.trust", "your set-up", "trust"),
    Family("security.policy", "your set-up", "policy"),
    Family("doctor", "your set-up", "doctor"),
    Family("agent.auth", "your set-up", "auth"),
    Family("author", "write a package", "new rehearse check pack"),
    Family("registry.publishing", "use a registry", "publish login yank registry"),
    Family("security.signing", "signatures", "verify sign approve keygen"),
    Family("security.handover", "signatures", "handover"),
    Family("agent.run", "CI, other agents", "run"),
    Family("serving", "CI, other agents", "hook where"),
]
