"""Runs one case: answers first, then times."""

from typing import Any

import torch

from benchmarks.case import Case, Contender
from benchmarks.memory import peak_bytes
from benchmarks.results import PeerResult, Result
from benchmarks.timing import Stopwatch, alternate


class WrongAnswerError(Exception):
    """torchops gave a wrong answer, so its time would mean nothing."""


def run_case(op: str, case: Case, device: torch.device, seconds_each: float) -> Result:
    # Or a compiled function would test the guards of every earlier shape on each call.
    torch.compiler.reset()
    trial = case.build()

    ours = Stopwatch(trial.ours.call, device, fewest_rounds=3)
    answer = _first_answer(trial.ours, ours)
    if trial.verify and (problem := trial.verify(answer)):
        raise WrongAnswerError(f"{op}, {case.name}: {problem}")

    stopwatches: dict[str, Stopwatch] = {}
    problems: dict[str, str | None] = {}
    for peer in trial.peers:
        stopwatch = Stopwatch(peer.call, device)
        try:
            peer_answer = _first_answer(peer, stopwatch)
        except Exception as error:
            problems[peer.name] = f"{type(error).__name__}: {' '.join(str(error).split())[:120]}"
            continue
        stopwatches[peer.name] = stopwatch
        compare = trial.compare if peer.same_job else None
        problems[peer.name] = compare(peer_answer, answer) if compare else None
        del peer_answer
    del answer

    alternate([ours, *stopwatches.values()], seconds_each * case.effort)
    medians = {name: stopwatch.median() for name, stopwatch in stopwatches.items()}
    return Result(
        op=op,
        case=case.name,
        seconds=ours.median(),
        peers=[
            PeerResult(peer.name, peer.same_job, medians.get(peer.name), problems[peer.name])
            for peer in trial.peers
        ],
        target=case.target,
        headline=case.headline,
        peak_bytes=peak_bytes(trial.ours.call, device) if case.measure_memory else None,
    )


def _first_answer(contender: Contender, stopwatch: Stopwatch) -> Any:
    # A first CUDA call loads its kernels, and TorchScript optimises on the second call.
    if contender.compiles or stopwatch.device.type == "cuda":
        contender.call()
        contender.call()
    return contender.read(stopwatch.first_call())
