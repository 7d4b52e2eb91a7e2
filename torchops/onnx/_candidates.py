"""A head's candidates: the (box, class) pairs that pass their threshold, and their boxes.

They lie among M boxes, the same in every image. Each box has W places: one per class, or one for
its best class.
"""

import torch

from torchops.onnx._coding import clipped, decoded
from torchops.onnx._graph import Value
from torchops.onnx._overlap import corners, halves
from torchops.onnx._ranking import keys_of
from torchops.onnx._scores import Head, scored


class Candidates:
    """`scores`, `labels` and `keys` are `[B, M * W]`, so ties fall by box, then by class.

    `boxes` is `[B, 4, M]`, or `[B, 4, M * W]` if each class has its own. Runtimes are slow along a
    short last axis.
    """

    def __init__(self, head: Head) -> None:
        self.head, self.graph = head, head.scores.graph
        (self._thinned_to, self.scores, self.labels, present), self._class_ids = scored(head)
        self.classes = self._class_ids.max(0) + 1
        self.width = self._class_ids.size() if head.multi_label else self.graph.value(1)
        self.rows = self._thinned_to or (self.scores.size(1) // self.width).arange()
        self.places = self.scores.size(1).arange()
        if head.valid_counts is not None:
            valid = head.valid_counts.to(torch.int64).reshape(-1, 1)
            present = present & (self.rows[self.box_of(self.places)] < valid)
        self.keys = self.keys_for(self.scores, present)

        given = head.regression, head.anchors
        self.shares_boxes = not any(each and len(each.sizes) == 4 for each in given)
        self.boxes = self._decoded().swapped()

    def box_of(self, places: Value) -> Value:
        """Which of the M boxes each place belongs to."""
        return places // self.width if self.head.multi_label else places

    def column_of(self, places: Value) -> Value:
        """Where each place is in `boxes`."""
        return self.box_of(places) if self.shares_boxes else places

    def by_place(self, values: Value) -> Value:
        """What is laid out like `boxes`, with a column for each place."""
        has_fewer = self.head.multi_label and self.shares_boxes
        return values.take(self.box_of(self.places), -1) if has_fewer else values

    def labels_at(self, places: Value) -> Value:
        """For `[B, K]` places. The one after the last gives -1."""
        if not self.head.multi_label:
            return self.labels.padded(-1).take_along(places, 1)
        return self._class_ids[places % self.width].where(places < self.scores.size(1), -1)

    def keys_for(self, scores: Value, present: Value) -> Value:
        head = self.head
        threshold = head.score_threshold if head.class_thresholds is None else None
        if threshold is not None and threshold >= 0:
            return scores.where(present, 0)
        return keys_of(scores.reshape(-1), present.reshape(-1)).reshape(scores.shape())

    def _decoded(self) -> Value:
        head, fields = self.head, self._fields(self.head.regression)
        if head.anchors is None:
            boxes = corners(fields.swapped(), head.coding, axis=1).swapped()
        else:
            anchors, deltas = self._fields(head.anchors), fields / list(head.weights)
            if head.coding == "delta":
                boxes = decoded(anchors, deltas, head.bbox_xform_clip)
            else:
                boxes = _from_distances(anchors, deltas)
        return boxes if head.letterbox is not None else within_image(head, boxes)

    def _fields(self, given: Value) -> Value:
        """`[B, S, F]` of the regression or the anchors, for the S columns of `boxes`."""
        fields, rank = given.to(torch.float32), len(given.sizes)
        rows = self._thinned_to if self.shares_boxes else self.rows[self.box_of(self.places)]
        if rank == 3 and (by_field := given.before_swap()):
            return (by_field.take(rows, 2) if rows else by_field).to(torch.float32).swapped()
        if rank < 4:
            fields = fields.unsqueeze(0) if rank == 2 else fields
            return fields.take(rows, 1) if rows else fields
        images, count, classes, length = fields.shape().columns(4)
        pairs = (rows * classes + self.labels).unsqueeze(2).expand(1, 1, length)
        return fields.reshape(images, count * classes, length).take_along(pairs, 1)


def within_image(head: Head, boxes: Value) -> Value:
    """Clips `[B, S, 4]` boxes."""
    if head.image_size is None:
        return boxes
    return clipped(boxes, head.image_size.to(torch.float32).reshape(-1, 1, 2))


def _from_distances(anchors: Value, distances: Value) -> Value:
    """For `[B, S, 4]` anchors, or points: their two ends are the same, and their unit 1."""
    low, high = anchors.take([0, 1], -1), anchors.take([-2, -1], -1)
    centre, unit = (low + high) * 0.5, (high - low).where(anchors.size(2) > 2, 1)
    before, after = halves(distances)
    return anchors.graph.concat([centre - before * unit, centre + after * unit], -1)
