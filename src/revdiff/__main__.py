"""`python -m revdiff`."""

import sys

from revdiff.cli.main import command

sys.exit(command())
