"""`python -m mailfilter`."""

from mailfilter.cli.main import main

main()
