"""The `pi-registry` program, and the one place that prints its errors."""

import sys

from pi_sdk.errors import PiError


def main() -> None:
    """Run `pi-registry`. An error that the operator can mend is printed without a traceback."""
    try:
        from pi_registry.commands.registry import registry

        registry(prog_name="pi-registry")
    except ModuleNotFoundError as error:
        sys.exit(
            f"error: the registry needs {error.name}, which is not installed.\n"
            "Install pi-host with its [registry] extra. In a checkout: pip install '.[registry]'"
        )
    except (PiError, OSError) as error:
        sys.exit(f"error: {error}")
