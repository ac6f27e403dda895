"""`python -m enactive`, for where the command is not on the path."""

from enactive.cli import main

main()
