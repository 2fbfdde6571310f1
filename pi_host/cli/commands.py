"""Where each subcommand lives. Only the module of the one in hand is imported."""

from typing import NamedTuple


class Family(NamedTuple):
    """The subcommands of one module, which defines each as `NAME_command`."""

    module: str  # within pi_host.cli
    purpose: str  # for `pi --help`
    commands: str  # separated by spaces


FAMILIES = [
    Family(
        "packages.install",
        "change packages",
        "install remove uninstall update rollback confine grant revoke import store",
    ),
    Family("packages.listing", "look at packages", "list outdated why config"),
    Family("packages.info", "what one does", "info accept"),
    Family("search", "find packages", "search"),
    Family("packages.marketplaces", "find plugins", "marketplace"),
    Family("security.trust", "allow a project", "trust"),
    Family("security.policy", "the rules in force", "policy"),
    Family("doctor", "check the set-up", "doctor"),
    Family("security.audit", "review packages", "audit sbom"),
    Family("security.diff", "review updates", "diff"),
    Family("security.signing", "signatures", "verify sign approve keygen"),
    Family("security.handover", "a policy's new key", "handover"),
    Family("author", "write a package", "new check pack"),
    Family("registry.publishing", "use a registry", "publish login yank registry"),
    Family("serving", "for other agents", "hook where"),
    Family("agent.auth", "models' keys", "auth"),
    Family("agent.run", "work once, for CI", "run"),
]
