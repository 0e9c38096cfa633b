"""`python -m pgashalo`, the same as the `pgashalo` command."""

import sys

from .commands.cli import main

sys.exit(main())
