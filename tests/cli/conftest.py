from typing import NamedTuple

import pytest

from modeseek.cli import main


class Run(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def modeseek_command(tmp_path, monkeypatch, capsys):
    """Run the command in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        return Run(main(line.split()), *capsys.readouterr())

    return run
