import json
from dataclasses import dataclass

import pytest
from support import write_photos

from pixfeed.cli import main


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def error(self):
        """The one line of a command that failed."""
        assert self.status != 0
        (line,) = self.err.splitlines()
        assert line.startswith("pixfeed: error: ")
        return line


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs `pixfeed ARGUMENTS` in this process, in a scratch folder that holds `photos/` and `photo.jpg`."""
    monkeypatch.chdir(tmp_path)
    write_photos(tmp_path)

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return Result(status, *capsys.readouterr())

    return run
