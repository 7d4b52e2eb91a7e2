"""Runs saved programs in a process that has imported nothing but torch and torchops."""

import torch

from tests.support.workspace import python

_SCRIPT = """
import sys
import torch
import torchops

results = []
for path, calls in torch.load(sys.argv[1]):
    program = torch.export.load(path).module() if path.endswith(".pt2") else torch.jit.load(path)
    results.append([program(*inputs) for inputs in calls])
torch.save(results, sys.argv[1])
"""


def run_saved(jobs, folder):
    """For each `(path, calls)`, what the program there returns for each tuple of inputs."""
    exchange = folder / "exchange.pt"
    torch.save([(str(path), calls) for path, calls in jobs], exchange)
    python("-c", _SCRIPT, exchange)
    return torch.load(exchange)
