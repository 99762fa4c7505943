from reharness.cli.main import main

main()
