"""`python -m pgashalo`, the same as the `pgashalo` command."""

import sys

from .cli import main

sys.exit(main())
