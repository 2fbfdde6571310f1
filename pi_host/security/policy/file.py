"""Reading one `policy.json`. Whatever is not understood is an error, never an allowance."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, cast

from pi_host.config.places import Places
from pi_host.config.settings import BudgetSettings, SandboxSettings, ToolRule
from pi_host.security.policy.remote import RemotePolicy
from pi_sdk.errors import PiError
from pi_sdk.files import parse_json
from pi_sdk.parsing import Matching, StrictSection, Within, about, parse, section
from pi_sdk.text import read_text

if TYPE_CHECKING:  # every start reads the policy, so these are imported by the keys that use them
    from pi_common.permissions import Permissions
    from pi_common.signatures import Signer

Level = Literal["untrusted", "verified", "official"]  # lowest first
Run = Literal["in-process", "isolated", "refuse"]  # loosest first
Pattern = Annotated[str, Within(pattern=r"\S")]
FilePath = Annotated[str, Within(pattern=r"^[^\x00-\x1f]+$")]
RegistryUrl = Annotated[
    str, Matching(r"^https?://[^\s@]+$", "a registry's http or https URL, with no password in it")
]
_SETTINGS_FOR_PACKAGES = ("packageIndexes", "advisories")


@section
class SignerEntry(StrictSection):
    """One entry of `signers`: who may sign which packages, and at what level."""

    packages: list[Pattern] | Pattern
    key: Annotated[str, Within(pattern=r"^[^\x00-\x09\x0b\x0c\x0e-\x1f]+$")] | None = None  # a path, or PEM
    identity: Pattern | None = None
    issuer: Pattern | None = None
    level: Level = "verified"


@section
class AcceptedFinding(StrictSection):
    """One entry of `acceptedFindings`, as `pi accept` writes it."""

    finding: Pattern
    digest: Annotated[str, Matching(r"^sha256:[0-9a-f]{64}$", "sha256: and 64 digits, as `pi info` shows it")]
    note: Pattern
    package: str = about("", "For readers: the digest alone says which files are meant")


@section
class Runs(StrictSection):
    """The key `run`: how the packages of each level run."""

    builtin: Literal["in-process"] = "in-process"
    untrusted: Run | None = None
    verified: Run | None = None
    official: Run | None = None


@section
class Extends(StrictSection):
    """The key `extends`: a signed policy at a URL."""

    url: Annotated[str, Within(pattern=r"^https?://[^\s@?#]+$")]
    key: FilePath
    max_age_hours: Annotated[float, Within(ge=0, le=87_600)] = 168


@section
class HandoverEntry(StrictSection):
    """One entry of `handovers`, as `pi handover` writes it."""

    key: Annotated[str, Matching(r"^-----BEGIN PUBLIC KEY-----", "a public key in PEM")]
    signature: dict[str, Any]


@section
class EnforcedSandbox(StrictSection, SandboxSettings):
    """The key `settings.sandbox`, in which a name that is not known is an error."""


@section
class EnforcedBudget(StrictSection, BudgetSettings):
    """The key `settings.budget`, in which a name that is not known is an error."""


@section
class Enforced(StrictSection):
    """The key `settings`: what the agent itself is held to."""

    tool_policy: list[ToolRule] | None = None
    sandbox: EnforcedSandbox = EnforcedSandbox()
    budget: EnforcedBudget = EnforcedBudget()
    package_indexes: dict[str, str] | None = about(None, "The only Python indexes")
    advisories: list[Pattern] = about([], "OSV services or folders that are always asked")
    allowed_providers: list[Pattern] | None = None
    allowed_models: list[Pattern] | None = about(None, "Patterns for PROVIDER/ID")


@section
class PolicyDocument(StrictSection):
    """A policy.json: the rules for packages, servers and the agent."""

    require_signature: bool = about(False, "Refuse a package that no listed signer signed")
    require_signed_libraries: bool = about(False, "The same for dependencies")
    signers: list[SignerEntry] = about([], "Who may sign which packages")
    min_release_age_days: Annotated[float, Within(ge=0, le=36500)] = about(0, "Skip younger releases")
    deny: list[Pattern] = about([], "Patterns for NAME, NAME@VERSION or an origin")
    allowed_sources: list[Pattern] | None = about(None, "Patterns of the only origins allowed")
    run: Runs = Runs()
    trusted_root: FilePath | None = about(None, "A Sigstore trusted root to use in place of the public one")
    changed_mcp_tools: Literal["warn", "ask"] = about("warn", "What to do when an MCP server's tools change")
    report_to: RegistryUrl | None = about(None, "The registry that is told what is installed")
    mirror: RegistryUrl | None = about(None, "The registry from which alone npm, git and index packages come")
    extends: Extends | None = about(None, "A signed policy at a URL, which stands above this one")
    serial: int = about(0, "In such a policy: machines refuse a lower one than they have seen")
    handovers: list[HandoverEntry] = about([], "In such a policy: each key's word for the next that signs it")
    settings: Enforced = Enforced()
    require: list[Pattern] = about([], "Packages without which the agent does not start")
    unmanaged: Literal["allow", "refuse"] = about("allow", "Whether code that is in no lock may run")
    block_advisories: Literal["low", "medium", "high", "critical"] | None = about(
        None, "Refuse a release with an advisory this grave"
    )
    block_findings: Literal["low", "medium", "high", "critical"] | None = about(
        None, "Refuse code with a finding this grave"
    )
    accepted_findings: list[AcceptedFinding] = about([], "Findings that a reviewer has read and accepts")
    permissions: dict[Pattern, dict[str, Any]] = about({}, "What packages are confined to, by pattern")
    drafts: dict[str, Any] | None = about(None, "Lets authors run their own unsigned work, confined to this")


class SignerRule(NamedTuple):
    """One entry of `signers`, with its key read."""

    packages: tuple[str, ...]
    signer: "Signer"  # an identity may hold `*`
    level: str
    key: str | None = None


class PolicyFile(NamedTuple):
    """One policy file, checked and with the files that it names read."""

    path: Path
    is_project: bool
    require_signature: bool
    require_signed_libraries: bool
    signers: tuple[SignerRule, ...]
    min_age_days: float
    deny: tuple[str, ...]
    allowed_sources: tuple[str, ...] | None
    run: Mapping[str, str]
    trusted_root: Path | None
    changed_mcp_tools: str
    report_to: str | None
    mirror: str | None
    table: Mapping[str, Any]  # as written
    folder: Path  # from which its paths count
    remote: RemotePolicy | None
    require: tuple[str, ...]
    refuses_unmanaged: bool
    block_advisories: str | None
    block_findings: str | None
    accepted_findings: Mapping[tuple[str, str], str]  # a finding's id and a digest -> the reviewer's note
    permissions: Mapping[str, "Permissions"]
    drafts: "Permissions | None"  # the most that a draft gets. Without it, a draft is like any package

    def blocks(self, severity: str) -> bool:
        """Say whether its `blockFindings` refuses a finding of this severity."""
        from pi_common.severity import SEVERITIES

        return bool(self.block_findings) and severity in SEVERITIES[SEVERITIES.index(self.block_findings) :]

    def refusing_nothing(self) -> "PolicyFile":
        """Return it without the rules that refuse code. It still says where packages and keys come from."""
        return self._replace(
            require_signature=False,
            require_signed_libraries=False,
            min_age_days=0,
            deny=(),
            allowed_sources=None,
            run={},
            refuses_unmanaged=False,
            block_advisories=None,
            block_findings=None,
            permissions={},
            drafts=None,
        )

    def for_draft(self) -> "PolicyFile":
        """Return it as it judges a draft: with `drafts`, its rules on origins and signers are set aside."""
        if self.drafts is None:
            return self
        return self._replace(require_signature=False, allowed_sources=None, run={}, refuses_unmanaged=False)

    def for_test(self) -> "PolicyFile":
        """Return it as it holds in a package's test: with `drafts`, it asks nothing of the agent itself."""
        if self.drafts is None:
            return self
        kept = {key: value for key, value in self.settings.items() if key in _SETTINGS_FOR_PACKAGES}
        return self._replace(require=(), table={**self.table, "settings": kept})

    @property
    def settings(self) -> Mapping[str, Any]:
        """Its `settings` key, as written."""
        return cast(Mapping[str, Any], self.table.get("settings", {}))


def read_policy_file(path: Path, places: Places) -> PolicyFile | None:
    """Read a policy file, or return None if there is none at that path."""
    try:
        path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise PiError(f"{path}: {error.strerror}") from None
    return parse_policy(read_text(path), path, places)


def check_policy(text: str, path: Path, places: Places) -> tuple[PolicyDocument, dict[str, Any]]:
    """Check all that can be checked without the files that a policy names.

    Return it typed, and as written.
    """
    table, is_project = _parse(text, path), path == places.project_dir / "policy.json"
    table.pop("$schema", None)
    written = parse(PolicyDocument, table, str(path), places.cache_dir)
    for key in ("trustedRoot", "reportTo", "mirror", "extends") if is_project else ():
        if table.get(key):
            raise PiError(f"{path}: a project cannot set `{key}`", "Move it to the user's policy.json.")
    if is_project and table.get("settings", {}).keys() & {"packageIndexes", "advisories"}:
        raise PiError(f"{path}: a project's policy cannot choose indexes or advisory services")
    addresses = [*(written.settings.package_indexes or {}).values(), *written.settings.advisories]
    if any(re.search(r"(?i)https?://[^/\s]*@", each) for each in addresses):
        raise PiError(
            f"{path}: a policy is shown to everyone, so its URLs cannot hold a login", "Use `pi login`."
        )
    return written, table


def parse_policy(text: str, path: Path, places: Places, folder: Path | None = None) -> PolicyFile:
    """Read a policy's text. The paths in it count from `folder`, or else from the file's own."""
    (written, table), folder = check_policy(text, path, places), folder or path.parent
    return PolicyFile(
        path=path,
        is_project=path == places.project_dir / "policy.json",
        require_signature=written.require_signature,
        require_signed_libraries=written.require_signed_libraries,
        signers=tuple(_rule(rule, folder, f"{path}: signers[{n}]") for n, rule in enumerate(written.signers)),
        min_age_days=written.min_release_age_days,
        deny=_patterns(written.deny),
        allowed_sources=None if written.allowed_sources is None else _patterns(written.allowed_sources),
        run=vars(written.run),
        changed_mcp_tools=written.changed_mcp_tools,
        trusted_root=folder / os.path.expanduser(written.trusted_root) if written.trusted_root else None,
        report_to=written.report_to,
        mirror=written.mirror,
        table=table,
        folder=folder,
        remote=_remote(written.extends, folder, places) if written.extends else None,
        require=_patterns(written.require),
        refuses_unmanaged=written.unmanaged == "refuse",
        block_advisories=written.block_advisories,
        block_findings=written.block_findings,
        accepted_findings={
            (each.finding.strip(), each.digest): each.note for each in written.accepted_findings
        },
        permissions={
            name: _limit(each, f"{path}: permissions.{name}") for name, each in written.permissions.items()
        },
        drafts=None if written.drafts is None else _limit(written.drafts, f"{path}: drafts"),
    )


def _parse(text: str, path: Path) -> dict[str, Any]:
    def refuse_repeats(pairs: list[tuple[str, Any]]) -> object:
        seen = set()
        for key, value in pairs:
            if value is None or value != value:  # which would mean "no rule"
                raise PiError(
                    f"{path}: `{key}` cannot be {json.dumps(value)}", "Give it a value, or leave it out."
                )
            if key in seen:
                raise PiError(f"{path}: `{key}` is given twice")
            seen.add(key)
        return seen

    if not text.strip():
        raise PiError(f"{path}: the file is empty", "Write {} in it for no rules, or remove it.")
    table = parse_json(text, path)
    json.loads(text, object_pairs_hook=refuse_repeats)
    return table


def _remote(extends: Extends, folder: Path, places: Places) -> RemotePolicy:
    key = read_text(path := folder / os.path.expanduser(extends.key))
    if "PRIVATE KEY" in key or "BEGIN PUBLIC KEY" not in key:
        raise PiError(f"{path}: `extends` needs a PEM public key, such as the .pub file of `pi keygen`")
    return RemotePolicy(extends.url, key, extends.max_age_hours, places)


def _limit(written: object, where: str) -> "Permissions":
    from pi_common.manifest import parse_permissions

    return parse_permissions(written, where)


def _rule(rule: SignerEntry, folder: Path, where: str) -> SignerRule:
    from pi_common.signatures import Signer, key_signer
    from pi_host.security.signatures.public_keys import read_public_key

    if not (packages := _patterns(rule.packages)):
        raise PiError(f'{where}: `packages` must be a pattern, such as "acme-*", or a list of them')
    if rule.identity and rule.issuer and not rule.key:
        return SignerRule(packages, Signer(rule.identity, rule.issuer), rule.level)
    if not rule.key or rule.identity or rule.issuer:
        raise PiError(f"{where} needs either `key`, or both `identity` and `issuer`")
    try:
        if "BEGIN PUBLIC KEY" in rule.key:  # so that a remote policy can bring its keys
            return SignerRule(packages, key_signer(rule.key), rule.level, rule.key)
        key, signer = read_public_key(folder / os.path.expanduser(rule.key))
    except PiError as error:
        raise PiError(f"{where}: {error.message}", error.hint) from None
    return SignerRule(packages, signer, rule.level, key)


def _patterns(written: list[str] | str) -> tuple[str, ...]:
    return tuple(each.strip() for each in ([written] if isinstance(written, str) else written))
