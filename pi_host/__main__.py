"""`python -P -m pi_host` is `pi`."""

from pi_host.cli.main import main

main()
