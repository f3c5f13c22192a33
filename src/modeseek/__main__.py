"""Run the command as ``python -m modeseek``."""

from modeseek.cli import run

if __name__ == "__main__":
    run()
