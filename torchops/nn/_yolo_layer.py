"""What the YOLO layers share: reading a head's output, and selecting its detections."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor

from torchops._arguments import ImageSize, size_tensor
from torchops._native import native
from torchops._torchscript import script_if_tracing
from torchops.detection import Detections
from torchops.nn._layer import Layer, placeholder

_NAMES = {"regression": "output", "scores": "output", "top_k": "pre_nms_top_k"}


class YoloLayer(Layer):
    """A subclass calls `_rows`, then `_detect`, and gathers its own channels by the indices."""

    __constants__ = ("_name",)
    classes: list[int] | None  # TorchScript cannot tell the type of an empty list.
    if TYPE_CHECKING:
        _name: ClassVar[str]
        _op: Callable[..., Any]

    def __init_subclass__(cls) -> None:
        """Errors name the layer that the user made."""
        super().__init_subclass__()
        cls._name = cls.__name__
        cls._op = staticmethod(native("detect", cls.__name__, _NAMES))

    def __init__(
        self,
        num_classes: int,
        iou_threshold: float | None,
        score_threshold: float | None,
        max_output: int,
        objectness: bool,
        nms_free: str | None,
        classes: Sequence[int] | None,
        class_agnostic: bool,
        multi_label: bool | None,
        pre_nms_top_k: int | None,
    ) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.iou_threshold = iou_threshold
        self.score_threshold = score_threshold
        self.max_output = max_output
        self.objectness = objectness
        self.nms_free = nms_free
        self.classes = None if classes is None else list(classes)
        self.class_agnostic = class_agnostic
        self.multi_label = multi_label
        self.pre_nms_top_k = pre_nms_top_k

    def _no_output(self, num_extra: int) -> Tensor:
        """A batch of no images, for checking the options."""
        channels = max(self._first_extra() + num_extra, 0)
        return placeholder(0, channels, channels)

    def _first_extra(self) -> int:
        if self._is_nms_free("rows"):
            return 6
        return (5 if self.objectness else 4) + self.num_classes

    def _is_nms_free(self, kind: str) -> bool:
        nms_free = self.nms_free
        return False if nms_free is None else nms_free == kind

    def _takes_every_class(self) -> bool:
        multi_label = self.multi_label
        return self._is_nms_free("scores") if multi_label is None else multi_label

    def _rows(self, output: Tensor, num_extra: int) -> Tensor:
        """`output` as `[B, N, channels]`."""
        _check_options(self._name, self.num_classes, num_extra, self.nms_free, self.classes)
        channels = self._first_extra() + num_extra
        channels_last = self.objectness or self._is_nms_free("rows")
        return _as_rows(self._name, output, channels, channels_last, self.num_classes, num_extra)

    def _extra(self, rows: Tensor, found: Detections) -> Tensor:
        """The detections' channels after the classes, as `[B, K, extra]`."""
        return gathered(rows[:, :, self._first_extra() :], found.indices).to(found.boxes.dtype)

    def _detect(
        self, rows: Tensor, image_size: ImageSize | None, letterbox: Tensor | None
    ) -> Detections:
        """The detections among upright boxes."""
        sizes = None if image_size is None else size_tensor(image_size)
        if sizes is not None and letterbox is None:
            letterbox = size_tensor([1, 1, 0, 0])  # Moves nothing, but makes the op clip last.
        if self.nms_free is None:
            return self._select(
                rows, "cxcywh", self.iou_threshold, self.max_output, sizes, letterbox
            )
        return self._select(rows, "xyxy", None, self.max_output, sizes, letterbox)

    def _select(
        self,
        rows: Tensor,
        coding: str,
        iou_threshold: float | None,
        max_output: int,
        image_size: Tensor | None,
        letterbox: Tensor | None,
    ) -> Detections:
        has_labels = self._is_nms_free("rows")
        has_objectness = self.objectness and not has_labels
        class_thresholds: Tensor | None = None
        classes = self.classes
        if has_labels:
            scores = rows.narrow(2, 4, 1)
            if classes is not None:
                scores = _only_of(classes, scores, rows.narrow(2, 5, 1))
                class_thresholds = class_filter(
                    [0], 1, self.score_threshold
                )  # Even None drops NaN.
        else:
            scores = rows.narrow(2, 5 if has_objectness else 4, self.num_classes)
            if classes is not None:
                class_thresholds = class_filter(classes, self.num_classes, self.score_threshold)

        boxes, scores, labels, indices, counts = self._op(
            rows.narrow(2, 0, 4),
            scores,
            iou_threshold,
            self.score_threshold,
            max_output,
            image_size=image_size,
            score_factors=rows.select(2, 4) if has_objectness else None,
            class_thresholds=class_thresholds,
            letterbox=letterbox,
            multi_label=self._takes_every_class(),
            top_k=self.pre_nms_top_k,
            coding=coding,
            suppress_by="image" if self.class_agnostic else "class",
        )
        if has_labels:
            labels = gathered(rows.narrow(2, 5, 1), indices, -1).squeeze(2).long()
        return Detections(boxes, scores, labels, indices, counts)


def gathered(values: Tensor, indices: Tensor, padding: int = 0) -> Tensor:
    """The rows of `[B, N, E]` that `[B, K]` indices name, and `padding` for an index of -1."""
    if not torch.jit.is_tracing() and values.shape[1] == 0:
        values = torch.nn.functional.pad(values, [0, 0, 0, 1])  # Padding reads row 0.
    rows = indices.unsqueeze(2)
    picked = values.detach().gather(1, rows.clamp(min=0).expand(-1, -1, values.shape[2]))
    return picked.masked_fill(rows < 0, padding)


def class_filter(classes: list[int], num_classes: int, score_threshold: float | None) -> Tensor:
    """Thresholds that only the wanted `classes` can pass."""
    thresholds = torch.full([num_classes], math.inf, dtype=torch.float64, device="cpu")
    if len(classes) == 0:
        return thresholds
    wanted = -math.inf if score_threshold is None else score_threshold
    return thresholds.index_fill_(0, size_tensor(classes), wanted)


def _only_of(classes: list[int], scores: Tensor, labels: Tensor) -> Tensor:
    """`scores`, with NaN where the label is not among `classes`."""
    if len(classes) == 0:
        return torch.full_like(scores, math.nan)
    wanted = (labels.long() == size_tensor(classes).to(labels.device)).any(2, keepdim=True)
    return scores.masked_fill(~wanted, math.nan)


def _check_options(
    name: str, num_classes: int, num_extra: int, nms_free: str | None, classes: list[int] | None
) -> None:
    if num_classes < 1 or num_extra < 0:
        raise ValueError(
            f"{name}: num_classes must be positive and num_extra not negative, "
            f"got {num_classes} and {num_extra}"
        )
    if nms_free is not None and nms_free not in ["scores", "rows"]:
        raise ValueError(f"{name}: nms_free must be None, 'scores' or 'rows', got {nms_free}")
    if (
        classes is not None
        and len(classes) > 0
        and (min(classes) < 0 or max(classes) >= num_classes)
    ):
        raise ValueError(f"{name}: classes must be in [0, {num_classes}), got {classes}")


@script_if_tracing  # So that a trace goes on checking.
def _as_rows(
    name: str, output: Tensor, channels: int, channels_last: bool, num_classes: int, num_extra: int
) -> Tensor:
    if not isinstance(output, Tensor):
        raise TypeError(f"{name}: output must be a torch.Tensor: pass a tensor")
    if output.dim() != 3 or output.shape[2 if channels_last else 1] != channels:
        layout = f"[B, N, {channels}]" if channels_last else f"[B, {channels}, N]"
        could_be_rows = output.dim() == 3 and output.shape[2] == 6 + num_extra
        advice = ". For an NMS-free head's rows, set nms_free='rows'" if could_be_rows else ""
        raise ValueError(
            f"{name}: output must have shape {layout} for num_classes={num_classes} "
            f"and num_extra={num_extra}, got {list(output.shape)}{advice}"
        )
    return output if channels_last else output.transpose(1, 2)
