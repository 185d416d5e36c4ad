"""Python in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

import bayes_sysid as bs


def environment(**more):
    return os.environ | {"PYTHONPATH": str(Path(bs.__file__).parents[1])} | more


def python(script, *arguments, status=0, **variables):
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=environment(**variables), timeout=300)
    assert done.returncode == status, done.stderr
    return done
