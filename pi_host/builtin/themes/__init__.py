"""The themes `dark` and `light`."""

from pathlib import Path

from pi_sdk import hookimpl


@hookimpl
def pi_themes() -> list[Path]:
    return sorted(Path(__file__).parent.glob("*.json"))
