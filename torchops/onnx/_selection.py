"""Ranking and suppression of one image's candidates, in memory that is linear in their number.

NonMaxSuppression is trusted with nothing but the overlap of proper boxes: runtimes put inverted
corners in order, and differ on tied and NaN scores.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from torchops.onnx._graph import NO_LIMIT, Value
from torchops.onnx._overlap import Boxes, intersection_and_iou, voided

Cap = Value | int | None


def ranked(positions: Value, scores: Value) -> Value:
    """`positions` by descending `scores[positions]`, ties in the given order, NaN last."""
    unordered = scores[positions].is_nan()
    ordered = positions[~unordered]
    graph = scores.graph
    return graph.concat([ordered[graph.descending(scores[ordered])], positions[unordered]])


def within_groups(groups: Value, choose: Callable[[Value], Value]) -> Value:
    """Hands each group's ascending positions to `choose`, and merges those that it returns."""
    graph = groups.graph

    def step(waiting: Value, chosen: Value) -> Sequence[Value]:
        ids = groups[waiting]
        same = _same_group(ids, ids[0])
        return waiting[~same], graph.concat([chosen, choose(waiting[same])])

    state = [groups.positions(), graph.value([])]
    _, chosen = graph.loop(state, lambda waiting, _: waiting.size() > 0, step)
    return chosen[graph.descending(0 - chosen)]


def _same_group(ids: Value, one: Value) -> Value:
    same = ids.equals(one)
    return same | (ids.is_nan() & one.is_nan()) if ids.dtype.is_floating_point else same


def greedy(boxes: Value, groups: Value | None, iou_threshold: Value | float, cap: Cap) -> Value:
    """The ascending positions of the boxes that are kept, out of `[M, 4]` in rank order."""
    graph = boxes.graph
    proper = voided(boxes)
    limit = graph.vector(NO_LIMIT if cap is None else cap)
    threshold = graph.value(iou_threshold, torch.float32).reshape(1)

    def suppress(members: Value) -> Value:
        standing = (0 - members.positions()).to(torch.float32)
        inputs = proper[members].reshape(1, -1, 4), standing.reshape(1, 1, -1), limit, threshold
        return members[graph.op("NonMaxSuppression", *inputs, dtype=torch.int64).take(2, 1)]

    if groups is None:
        return suppress(boxes.positions())
    return within_groups(groups, suppress).first(cap)


@dataclass(frozen=True)
class Decay:
    method: str
    iou_threshold: float
    sigma: float

    def weight(self, iou: Value) -> Value:
        if self.method == "gaussian":
            return (iou * iou / -max(self.sigma, torch.finfo(torch.float32).tiny)).apply("Exp")
        lowered = 1 - iou if self.method == "linear" else iou * 0
        return lowered.where(iou >= self.iou_threshold, 1)


def soft(
    boxes: Value, scores: Value, groups: Value | None, decay: Decay, min_score: float, cap: Cap
) -> tuple[Value, Value]:
    """Soft-NMS's picks, one per round of a Loop, and their lowered scores."""
    graph = boxes.graph
    proper = voided(boxes)

    def step(waiting: Value, current: Value, picks: Value, lowered: Value) -> Sequence[Value]:
        best = current.apply("ArgMax", keepdims=1, dtype=torch.int64)
        pick = waiting[best]
        _, iou = intersection_and_iou(
            Boxes(*proper[pick].columns(4)), Boxes(*proper[waiting].columns(4))
        )
        weight = decay.weight(iou)
        if groups is not None:
            weight = weight.where(_same_group(groups[waiting], groups[pick]), 1)
        following = current * weight
        stay = ((following >= min_score) & ~waiting.equals(pick)).nonzero()
        history = graph.concat([picks, pick]), graph.concat([lowered, current[best]])
        return waiting[stay], following[stay], *history

    def unfinished(waiting: Value, _: Value, picks: Value, __: Value) -> Value:
        more = waiting.size() > 0
        return more if cap is None else more & (picks.size() < graph.vector(cap)[0])

    admitted = (scores >= min_score).nonzero()
    state = [admitted, scores[admitted], graph.value([]), graph.value([], scores.dtype)]
    _, _, picks, lowered = graph.loop(state, unfinished, step)
    return picks, lowered


def padded(values: Value, length: Value | int, filler: float) -> Value:
    """`[M]` values filled up to `length`."""
    graph = values.graph
    missing = graph.vector(length) - values.shape()
    return graph.concat([values, graph.value([filler], values.dtype).expand(missing)])
