import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(os.environ["SECATEUR_ROOT"])


@pytest.fixture(autouse=True)
def _in_the_repository(monkeypatch):
    monkeypatch.chdir(ROOT)


def command(*arguments, stdin=b""):
    return subprocess.run([os.environ["SECATEUR_COMMAND"], *arguments], input=stdin, capture_output=True, check=False)


def apply(request, *arguments):
    """The command line's output and decisions."""
    done = command("apply", "-", "--json", *arguments, stdin=request)
    assert done.returncode == 0, done.stderr
    return done.stdout, json.loads(done.stderr)
