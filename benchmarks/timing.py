"""Median call times, taken in alternation so that drift in the machine hits every side alike."""

import gc
import statistics
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

ROUNDS = 5
# A sample repeats the call for about this long, to dwarf the clock and a device synchronisation.
SAMPLE_SECONDS = 1e-3
# A peer that takes longer is timed once.
SLOW_SECONDS = 1.0
SETTLE_LIMIT_SECONDS = 0.05


@dataclass
class Stopwatch:
    """Collects the seconds per call of one contender."""

    call: Callable[[], Any]
    device: torch.device
    samples: list[float] = field(default_factory=list)
    first_seconds: float = 0.0
    # Turns to take however slow the call is.
    fewest_rounds: int = 0

    def first_call(self) -> Any:
        """Returns the output to check, and learns whether the call is a slow one."""
        wait_for_idle_threads()
        self._synchronize()
        start = time.perf_counter()
        output = self.call()
        self._synchronize()
        self.first_seconds = time.perf_counter() - start
        return output

    def take_turn(self, seconds: float) -> None:
        wait_for_idle_threads()
        deadline = time.perf_counter() + seconds
        estimate = self._sample(1)
        if estimate > seconds / 2:
            self.samples.append(estimate)
            return
        # That call only warmed the caches and woke this contender's threads.
        repeats = 1
        while True:
            estimate = self._sample(repeats)
            if estimate * repeats >= SAMPLE_SECONDS / 2:
                self.samples.append(estimate)
                if time.perf_counter() >= deadline:
                    return
            repeats = max(1, round(SAMPLE_SECONDS / max(estimate, 1e-7)))

    def median(self) -> float:
        return statistics.median(self.samples or [self.first_seconds])

    def _sample(self, repeats: int) -> float:
        call = self.call
        self._synchronize()
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        self._synchronize()
        return (time.perf_counter() - start) / repeats

    def _synchronize(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize(self.device)


def alternate(stopwatches: Sequence[Stopwatch], seconds_each: float) -> None:
    """Gives the stopwatches, whose first calls are made, turns until each has had its time."""
    gc.disable()
    try:
        for round_index in range(ROUNDS):
            for stopwatch in stopwatches:
                if round_index < _rounds_for(stopwatch, seconds_each):
                    stopwatch.take_turn(seconds_each / ROUNDS)
    finally:
        gc.enable()


def _rounds_for(stopwatch: Stopwatch, seconds_each: float) -> int:
    if stopwatch.first_seconds > max(SLOW_SECONDS, seconds_each):
        return stopwatch.fewest_rounds
    return ROUNDS if stopwatch.first_seconds * ROUNDS <= seconds_each else 3


def wait_for_idle_threads() -> None:
    """Thread pools spin for a while after their work, and would rob the next contender."""
    tasks = Path("/proc/self/task")
    if not tasks.is_dir():
        time.sleep(SETTLE_LIMIT_SECONDS / 5)
        return
    own_id = str(threading.get_native_id())
    deadline = time.perf_counter() + SETTLE_LIMIT_SECONDS
    while time.perf_counter() < deadline:
        if not any(_is_running(task) for task in tasks.iterdir() if task.name != own_id):
            return


def _is_running(task: Path) -> bool:
    try:
        return (task / "stat").read_text().rpartition(") ")[2].startswith("R")
    except OSError:  # the thread has ended
        return False
