"""How grave an OSV record says that it is."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress


def ratings(stated: object, vectors: Iterable[Mapping[str, str]]) -> Iterator[tuple[str, float | None]]:
    """In lower case: its database's word, then that of each readable CVSS vector, with its score."""
    import cvss  # type: ignore[import-untyped]

    if stated:
        yield str(stated).strip().lower().replace("moderate", "medium"), None
    calculators = {"CVSS_V2": cvss.CVSS2, "CVSS_V3": cvss.CVSS3, "CVSS_V4": cvss.CVSS4}
    for entry in vectors:
        if calculator := calculators.get(entry.get("type", "")):
            with suppress(cvss.CVSSError):
                vector = calculator(entry.get("score", ""))
                yield vector.severities()[0].lower(), float(vector.scores()[0])
