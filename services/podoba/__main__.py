"""The entry point of `python -m podoba`."""

from podoba.cli.main import main

main()
