"""`python -m fastml`."""

import sys

from fastml.cli._main import main

if __name__ == "__main__":
    sys.exit(main())
