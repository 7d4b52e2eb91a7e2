"""What a suite hands to the runner."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch


@dataclass(frozen=True)
class Settings:
    """The command-line choices that shape the cases."""

    device: torch.device
    data: Path | None
    seed: int

    @property
    def cuda(self) -> bool:
        return self.device.type == "cuda"


@dataclass(frozen=True)
class Contender:
    """One timed call, with its inputs already in the form that it likes best."""

    name: str
    call: Callable[[], Any]
    # Puts the output in the form of ours for checking. Not timed.
    read: Callable[[Any], Any] = lambda output: output
    # False for a yardstick, such as a plain copy: it is neither checked nor "the fastest peer".
    same_job: bool = True
    # The first call compiles, so it says nothing of speed.
    compiles: bool = False


@dataclass(frozen=True)
class Target:
    """Be `factor` times as fast as `against` or, with `at_most`, take that many times as long."""

    factor: float
    against: str | None = None  # a contender's name; None is the fastest peer
    at_most: bool = False


@dataclass(frozen=True)
class Trial:
    """A case with its inputs made and its peers set up."""

    ours: Contender
    peers: Sequence[Contender]
    # Judges our answer without using torchops.
    verify: Callable[[Any], str | None] | None = None
    # Judges a peer's answer (first) by ours (second), once that is verified.
    compare: Callable[[Any, Any], str | None] | None = None


@dataclass(frozen=True)
class Case:
    """One row of the table. `build` runs only if the row passes the filters."""

    name: str
    build: Callable[[], Trial]
    target: Target | None = None
    # Charted even when there are too many rows to chart them all.
    headline: bool = False
    # Share of the time per contender, for suites with very many rows.
    effort: float = 1.0
    measure_memory: bool = False
