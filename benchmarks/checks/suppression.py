"""Right answers of the greedy suppression ops, built on torchvision's CPU kernels."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
import torchvision
from torch import Tensor

from benchmarks.checks.compare import close, equal

# torchvision is quadratic: past this, checking an answer is much quicker than computing one.
MOST_BOXES_TO_RECOMPUTE = 25_000


def check_nms(keep: Tensor, boxes: Tensor, scores: Tensor, threshold: float) -> str | None:
    keep, boxes, scores = keep.cpu().long(), boxes.cpu(), scores.cpu()
    if len(boxes) <= MOST_BOXES_TO_RECOMPUTE:
        return equal(keep, _nms(boxes, scores, threshold))

    def overlap(rows: Tensor, columns: Tensor) -> Tensor:
        return _iou_matrix(boxes[rows], boxes[columns])

    return _check_greedy(keep, scores, boxes, overlap, threshold, slack=0, block=192)


def check_batched_nms(
    keep: Tensor, boxes: Tensor, scores: Tensor, labels: Tensor, threshold: float
) -> str | None:
    return equal(keep, _batched_nms(boxes.cpu(), scores.cpu(), labels.cpu(), threshold))


def check_nms_rotated(keep: Tensor, boxes: Tensor, scores: Tensor, threshold: float) -> str | None:
    boxes = boxes.cpu().double()
    radii = boxes[:, 2:4].norm(dim=1, keepdim=True) / 2
    bounds = torch.cat([boxes[:, :2] - radii, boxes[:, :2] + radii], 1)

    def overlap(rows: Tensor, columns: Tensor) -> Tensor:
        return torchvision.ops.box_iou(boxes[rows], boxes[columns], fmt="cxcywhr")

    return _check_greedy(keep.cpu(), scores.cpu(), bounds, overlap, threshold, slack=1e-3, block=32)


def check_nms_match(
    answer: Sequence[Tensor], boxes: Tensor, scores: Tensor, threshold: float
) -> str | None:
    keep, group = _nms_match(boxes.cpu(), scores.cpu(), threshold)
    return equal(answer[0], keep) or equal(answer[1], group)


def check_merge_boxes(
    answer: Sequence[Tensor], boxes: Tensor, scores: Tensor, threshold: float, mode: str
) -> str | None:
    keep, group = _nms_match(boxes.cpu(), scores.cpu(), threshold)
    boxes, weights = boxes.cpu().double(), scores.cpu().double()[:, None]
    if mode == "union":
        outwards = torch.tensor([-1, -1, 1, 1])
        index = group[:, None].expand(-1, 4)
        merged = (boxes[keep] * outwards).scatter_reduce(0, index, boxes * outwards, "amax")
        merged *= outwards
    else:
        terms = torch.cat([boxes * weights, weights], 1)
        sums = terms.new_zeros(len(keep), 5).index_add(0, group, terms)
        merged = sums[:, :4] / sums[:, 4:]
    return equal(answer[1], keep) or close(answer[0], merged, atol=1e-3)


def check_multiclass_nms(
    answer: Sequence[Tensor],
    boxes: Tensor,
    scores: Tensor,
    iou_threshold: float,
    score_threshold: float,
    cap: int,
) -> str | None:
    kept_boxes, kept_scores, labels, indices, counts = (field.cpu() for field in answer)
    for image, (candidates, table) in enumerate(zip(boxes.cpu(), scores.cpu(), strict=True)):
        rows, classes = _best_pairs(candidates, table, iou_threshold, score_threshold, cap)
        count = int(counts[image])
        if problem := (
            equal(indices[image, :count], rows)
            or equal(labels[image, :count], classes)
            or equal(kept_boxes[image, :count], candidates[rows])
            or equal(kept_scores[image, :count], table[rows, classes])
        ):
            return f"image {image}: {problem}"
    return None


def _nms(boxes: Tensor, scores: Tensor, threshold: float) -> Tensor:
    # torchvision compares in float64, and we in the boxes' type.
    return torchvision.ops.nms(boxes, scores, torch.tensor(threshold, dtype=boxes.dtype).item())


def _batched_nms(boxes: Tensor, scores: Tensor, labels: Tensor, threshold: float) -> Tensor:
    """Class by class, because torchvision's own `batched_nms` rounds as it shifts the boxes."""
    kept = torch.zeros(len(boxes), dtype=torch.bool)
    for label in labels.unique():
        members = (labels == label).nonzero()[:, 0]
        kept[members[_nms(boxes[members], scores[members], threshold)]] = True
    order = _score_order(scores)
    return order[kept[order]]


def _nms_match(boxes: Tensor, scores: Tensor, threshold: float) -> tuple[Tensor, Tensor]:
    # `>=` a threshold is `>` the float just below it.
    keep = _nms(boxes, scores, float(np.nextafter(np.float32(threshold), np.float32(0))))
    group = torch.full((len(boxes),), -1)
    group[keep] = torch.arange(len(keep))
    keepers = boxes[keep]
    for dropped in (group < 0).nonzero()[:, 0].split(32):
        group[dropped] = (_iou_matrix(boxes[dropped], keepers) >= threshold).byte().argmax(1)
    return keep, group


def _best_pairs(
    boxes: Tensor, scores: Tensor, iou_threshold: float, score_threshold: float, cap: int
) -> tuple[Tensor, Tensor]:
    """No box depends on a worse one, so only enough of the best to fill the cap are needed."""
    rows, labels = (scores > score_threshold).nonzero().T
    values = scores[rows, labels]
    order = _score_order(values)
    prefix = 8 * cap
    while True:
        best = order[:prefix]
        kept = best[_batched_nms(boxes[rows[best]], values[best], labels[best], iou_threshold)]
        if len(kept) >= cap or prefix >= len(order):
            return rows[kept[:cap]], labels[kept[:cap]]
        prefix *= 4


def _check_greedy(
    keep: Tensor,
    scores: Tensor,
    bounds: Tensor,
    overlap: Callable[[Tensor, Tensor], Tensor],
    threshold: float,
    slack: float,
    block: int,
) -> str | None:
    """Only one answer keeps exactly the boxes that no better kept box overlaps too much.

    That is tested a block of neighbours at a time, against the kept boxes that reach the block.
    An overlap within `slack` of the threshold may go either way.
    """
    order = _score_order(scores)
    rank = order.argsort()
    kept = torch.zeros(len(scores), dtype=torch.bool)
    kept[keep] = True
    if problem := equal(keep, order[kept[order]]):
        return f"not in score order: {problem}"

    pending = [(torch.arange(len(scores)), keep)]
    while pending:
        members, near = pending.pop()
        own, others = bounds.index_select(0, members), bounds.index_select(0, near)
        low, high = own[:, :2].amin(0), own[:, 2:].amax(0)
        near = near[((others[:, :2] <= high) & (others[:, 2:] >= low)).all(1)]
        if len(members) > block:
            along = np.argpartition(own[:, (high - low).argmax()].numpy(), len(members) // 2)
            pending += [(half, near) for half in members[along].chunk(2)]
            continue
        worst = torch.zeros(len(members))
        if len(near):
            worst = (overlap(members, near) * (rank[near] < rank[members, None])).amax(1)
        wrong = torch.where(kept[members], worst > threshold + slack, worst <= threshold - slack)
        if wrong.any():
            box = int(members[wrong][0])
            return f"box {box} is wrongly {'kept' if kept[box] else 'dropped'}"
    return None


def _iou_matrix(first: Tensor, second: Tensor) -> Tensor:
    """torchvision's `box_iou` to the bit, but several times quicker for working on columns."""
    a, b = first.T.contiguous()[:, :, None], second.T.contiguous()[:, None, :]
    width = (torch.minimum(a[2], b[2]) - torch.maximum(a[0], b[0])).clamp_(min=0)
    height = (torch.minimum(a[3], b[3]) - torch.maximum(a[1], b[1])).clamp_(min=0)
    inter = width.mul_(height)
    areas = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1])
    return inter.div_(areas.sub_(inter)).nan_to_num_(0)


def _score_order(scores: Tensor) -> Tensor:
    return scores.argsort(descending=True, stable=True)
