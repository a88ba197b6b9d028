"""`python -m revdiff`."""

import sys

from revdiff.cli.main import main

sys.exit(main())
