from pi_registry.cli import main

main()
