"""Competition among a head's candidates, within their class, level or image."""

import torch

from torchops.onnx._candidates import Candidates
from torchops.onnx._graph import Cap, Value
from torchops.onnx._greedy import selected
from torchops.onnx._overlap import are_usable
from torchops.onnx._ranking import best_of_each_row, rough_cut, used_columns


class Groups:
    """Works on keys as a table: `[B, W, M]` if its rows are the groups, else `[B, 1, M * W]`."""

    def __init__(self, candidates: Candidates, scope: str) -> None:
        self.candidates, self.head = candidates, candidates.head
        self._are_rows = scope == "class" and self.head.multi_label
        self._grid = candidates.scores.size(0), candidates.rows.size(), candidates.width
        self.ids: Value | None = None
        if scope == "class":
            self.ids, self._count = candidates.labels, candidates.classes
        elif scope == "level":
            ends = self.head.level_sizes.cumsum()
            levels = (candidates.rows.unsqueeze(1) >= ends).to(torch.int64).sum(1)
            self.ids = levels[candidates.box_of(candidates.places)].expand(candidates.keys.shape())
            self._count = ends.size()

    def best(self, keys: Value, count: Cap) -> Value:
        """Clears all but the best `count` keys of each group."""
        if count is None:
            return keys
        table = self._table(keys)
        if self._are_rows:
            return self._keys(best_of_each_row(table, count))
        return best_of_each_row(self._in_rows(table, self.candidates.places), count).sum(1)

    def survivors(self, keys: Value, cap: Cap) -> Value:
        """Clears the keys that are suppressed, and perhaps those that come after the best `cap`."""
        table = self._table(keys)
        usable = are_usable(self.candidates.boxes, 1)
        if not (self._are_rows and self.candidates.shares_boxes):
            usable = self._table(self.candidates.by_place(usable).squeeze(1))
        # A box with no usable area overlaps nothing, so it goes round the node.
        kept, waiting = table.unless(usable, 0), table.where(usable, 0)

        def with_survivors_of(entrants: Value) -> Value:
            positions = self._selected(entrants, cap)
            return kept.apply("ScatterND", positions, table.apply("GatherND", positions))

        if cap is not None:
            # The node caps each group, not the image, so it would go on long after the results
            # are full. The leading keys nearly always fill them, and only an image where they do
            # not goes again, whole. An If could skip that, but OpenCV mixes up tensors after one.
            cut = rough_cut(keys, cap).unsqueeze(2)
            kept = with_survivors_of(waiting.where(waiting > cut, 0))
            found = (kept > cut).count(2).sum(1, keepdims=True)
            waiting = waiting.where((found < keys.graph.value(cap).to(found.dtype)) & (cut > 0), 0)
        return self._keys(with_survivors_of(waiting))

    def _selected(self, table: Value, cap: Cap) -> Value:
        """`[n, 3]`: where the keys that the node keeps are in the table."""
        graph, boxes, threshold = table.graph, self.candidates.boxes, self.head.iou_threshold
        if not self._are_rows:  # A row for each group is large, so only columns in use get one.
            used = used_columns(table.squeeze(1))
            boxes = boxes.take(self.candidates.column_of(used), 2).swapped()
            kept = selected(boxes, self._in_rows(table, used), threshold, cap)
            return graph.concat([kept.take([0, 1], 1) * [1, 0], used[kept.take([2], 1)]], 1)
        if self.candidates.shares_boxes:
            return selected(boxes.swapped(), table, threshold, cap)
        # The node's rows share their boxes, so each row goes as an image.
        images, length, width = self._grid
        boxes = boxes.reshape(images, 4, length, width).apply("Transpose", perm=[0, 3, 2, 1])
        rows = images * width
        kept = selected(
            boxes.reshape(rows, length, 4), table.reshape(rows, 1, length), threshold, cap
        )
        row = kept.take([0], 1)
        return graph.concat([row // width, row % width, kept.take([2], 1)], 1)

    def _table(self, keys: Value) -> Value:
        return keys.reshape(*self._grid).swapped() if self._are_rows else keys.unsqueeze(1)

    def _keys(self, table: Value) -> Value:
        shape = self.candidates.keys.shape()
        return table.swapped().reshape(shape) if self._are_rows else table.squeeze(1)

    def _in_rows(self, table: Value, columns: Value) -> Value:
        """Some columns of a table of one row, each key in the row of its group."""
        keys = table.take(columns, 2)
        if self.ids is None:
            return keys
        blank = keys.zeros(table.size(0), self._count, columns.shape())
        return blank.put_along(self.ids.unsqueeze(1).take(columns, 2), keys, 1)
