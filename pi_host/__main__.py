from pi_host.cli.main import main

main()
