"""torch has TorchScript up to 2.15. Tests that need it carry the mark `torchscript`."""

import pytest
import torch

AVAILABLE = hasattr(torch.jit, "script")


def needing(route):
    """A parameter that needs TorchScript."""
    return pytest.param(route, marks=pytest.mark.torchscript)


def routes(names):
    """The names as parameters, of which "script" and "trace" need TorchScript."""
    return [needing(name) if name in ("script", "trace") else name for name in names]


def script(model):
    return torch.jit.script(model)


def eager(model):
    return model


EAGER_AND_SCRIPTED = [eager, needing(script)]
