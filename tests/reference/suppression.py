import numpy as np
import torch


def computed(tensor):
    """As a NumPy array, in the precision that the ops compute in."""
    wide = tensor.dtype in (torch.float64, torch.int64, torch.int32, torch.uint64, torch.uint32)
    return tensor.detach().cpu().to(torch.float64 if wide else torch.float32).numpy()


def overlaps(box, others, offset=0, metric="iou"):
    number = others.dtype.type

    def area(boxes):
        width = boxes[..., 2] - boxes[..., 0] + number(offset)
        height = boxes[..., 3] - boxes[..., 1] + number(offset)
        size = width * height
        return size, (width > 0) & (height > 0) & np.isfinite(size) & (
            size >= np.finfo(number).tiny
        )

    with np.errstate(all="ignore"):
        (own, own_usable), (other, other_usable) = area(box), area(others)
        sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
        sides = np.maximum(sides + number(offset), 0)
        shared = sides[:, 0] * sides[:, 1]
        ratio = shared / (np.minimum(own, other) if metric == "ios" else own + other - shared)
    return np.where(own_usable & other_usable, ratio, number(0))


def ranking(scores, threshold=None):
    order = np.argsort(-scores, kind="stable")  # NumPy sorts NaN last.
    return order if threshold is None else order[scores[order] > scores.dtype.type(threshold)]


def class_numbers(idxs, count):
    if idxs is None:
        return np.zeros(count, int)
    ids = idxs.detach().cpu()
    return np.unique(
        (ids.double() if ids.is_floating_point() else ids).numpy(), return_inverse=True
    )[1]


def greedy(order, classes, matches):
    """`matches(i, others)` says which of the others box i removes. Returns keep and group."""
    keep, group = [], np.full(len(classes), -1)
    while len(order):
        best, rest = order[0], order[1:]
        gone = classes[rest] == classes[best]
        gone[gone] = matches(best, rest[gone])
        group[best] = group[rest[gone]] = len(keep)
        keep.append(int(best))
        order = rest[~gone]
    return keep, group.tolist()


def nms(
    boxes,
    scores,
    threshold,
    score_threshold=None,
    max_output=None,
    offset=0,
    metric="iou",
    idxs=None,
):
    boxes = computed(boxes)
    keep, _ = greedy(
        ranking(computed(scores), score_threshold),
        class_numbers(idxs, len(boxes)),
        lambda i, rest: (
            overlaps(boxes[i], boxes[rest], offset, metric) > boxes.dtype.type(threshold)
        ),
    )
    return keep[:max_output]


def nms_match(boxes, scores, threshold, idxs=None, metric="iou"):
    boxes = computed(boxes)
    return greedy(
        ranking(computed(scores)),
        class_numbers(idxs, len(boxes)),
        lambda i, rest: overlaps(boxes[i], boxes[rest], 0, metric) >= boxes.dtype.type(threshold),
    )


def merge_boxes(boxes, scores, threshold, idxs=None, metric="iou", mode="weighted"):
    keep, group = nms_match(boxes, scores, threshold, idxs, metric)
    boxes, scores, group = boxes.double(), scores.double(), torch.tensor(group)
    merged = boxes[keep]
    for position in range(len(keep)):
        members, weights = boxes[group == position], scores[group == position]
        if mode == "union":
            merged[position] = torch.cat([members[:, :2].amin(0), members[:, 2:].amax(0)])
        elif len(members) > 1 and 0 < weights.sum() < torch.inf:
            merged[position] = weights @ members / weights.sum()
    return merged, keep


def soft_nms(
    boxes, scores, threshold=0.3, sigma=0.5, min_score=1e-3, method="linear", offset=0, idxs=None
):
    boxes, scores = computed(boxes), computed(scores).copy()
    classes, number = class_numbers(idxs, len(boxes)), boxes.dtype.type
    left, keep = np.arange(len(boxes)), []
    while len(left := left[scores[left] >= scores.dtype.type(min_score)]):
        best = left[np.argmax(scores[left])]
        keep.append(int(best))
        left = left[left != best]
        same = left[classes[left] == classes[best]]
        iou = overlaps(boxes[best], boxes[same], offset)
        if method == "gaussian":
            weight = np.exp(-iou * iou / number(sigma))
        else:
            weight = np.where(iou >= number(threshold), 1 - iou if method == "linear" else 0, 1)
        with np.errstate(all="ignore"):
            scores[same] *= weight.astype(scores.dtype)
    return keep, torch.from_numpy(scores[keep])
