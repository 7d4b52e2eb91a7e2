"""Where the tests build, and how they start other processes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import torch

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build" / "tests" / torch.__version__


def run(*command, cwd=ROOT, **environment):
    """Returns what the command printed, and fails with that if the command does."""
    result = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=os.environ | environment,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    assert result.returncode == 0, result.stdout
    return result.stdout


def python(*arguments, **options):
    return run(sys.executable, *arguments, **options)


def python_samples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
