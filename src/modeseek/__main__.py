"""Run the command as ``python -m modeseek``."""

import sys

from modeseek.cli import main

if __name__ == "__main__":
    sys.exit(main())
