"""`python -m sutro_check` is `sutro-check`."""

from sutro_check.cli import main

main()
