"""Set up modeseek in ./.venv with nothing but Python, and run it.

python run.py demo      leave pictures in ./modeseek-demo; any other modeseek command works too
python run.py test      run the tests; further arguments go to pytest
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def install(extras: str) -> None:
    """Install the project with these extras at the locked versions, unless that is done."""
    lock = ROOT / "requirements.lock"
    wanted = lock.read_bytes() + (ROOT / "pyproject.toml").read_bytes() + extras.encode()
    receipt = ENVIRONMENT / f"installed-{hashlib.sha256(wanted).hexdigest()[:16]}"
    if not receipt.exists():
        print(f"Installing modeseek[{extras}] in {ENVIRONMENT}", file=sys.stderr)
        if not PYTHON.exists():
            venv.create(ENVIRONMENT, with_pip=True)
        pip = [PYTHON, "-m", "pip", "install", "--quiet", "--constraint", lock]
        if subprocess.call([*pip, "--editable", f".[{extras}]"], cwd=ROOT):
            sys.exit("The installation failed.")
        receipt.touch()


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("modeseek needs Python 3.11 or newer.")
    if arguments[:1] == ["test"]:
        install("all,dev")
        return subprocess.call([PYTHON, "-m", "pytest", "-n", "auto", *arguments[1:]], cwd=ROOT)
    install("video")
    return subprocess.call([PYTHON, "-m", "modeseek", *arguments])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
