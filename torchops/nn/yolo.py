"""The whole post-processing of a YOLO head."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from torchops._arguments import ImageSize, size_tensor
from torchops.detection import Detections
from torchops.nn._layer import Layer, optional_float, placeholder


class YoloPostProcess(Layer):
    """A batch of YOLO outputs, centre-size boxes and class probabilities, to `Detections`.

    Args:
        num_classes: C.
        iou_threshold: a box goes when its IoU with a kept one is above this.
        score_threshold: only boxes that score above it take part.
        max_output: K, the most detections per image.
        num_extra: channels after the classes, such as mask coefficients or keypoints. Gather them
            with the result's `indices`.
        objectness: false for `[B, 4 + C + extra, N]` (YOLOv8 and later). True for the older
            `[B, N, 5 + C + extra]`, whose fifth value multiplies the class probabilities.
        classes: report only these. A box whose best class is another is dropped, not relabelled.
        class_agnostic: let different classes suppress each other.
        multi_label: let a box take part with every class that passes, not just its best.
        pre_nms_top_k: admit only this many of each image's best candidates.
    """

    def __init__(
        self,
        num_classes: int,
        iou_threshold: float = 0.45,
        score_threshold: float | None = 0.25,
        max_output: int = 300,
        *,
        num_extra: int = 0,
        objectness: bool = False,
        classes: Sequence[int] | None = None,
        class_agnostic: bool = False,
        multi_label: bool = False,
        pre_nms_top_k: int | None = None,
    ) -> None:
        super().__init__()
        if num_classes < 1 or num_extra < 0:
            raise ValueError(
                "YoloPostProcess: num_classes must be positive and num_extra not negative, "
                f"got {num_classes} and {num_extra}"
            )
        self.num_classes = num_classes
        self.iou_threshold = float(iou_threshold)
        self.score_threshold = optional_float(score_threshold)
        self.max_output = max_output
        self.num_extra = num_extra
        self.objectness = objectness
        self.classes = None if classes is None else tuple(map(int, classes))
        self.class_agnostic = class_agnostic
        self.multi_label = multi_label
        self.pre_nms_top_k = pre_nms_top_k
        self._keep_class_thresholds(self._class_filter())
        channels = 4 + objectness + num_classes + num_extra
        YoloPostProcess.forward(self, placeholder(0, channels, channels))

    def _class_filter(self) -> list[float] | None:
        """Thresholds that the classes which are not wanted cannot pass."""
        if self.classes is None:
            return None
        if not all(0 <= label < self.num_classes for label in self.classes):
            raise ValueError(
                f"YoloPostProcess: classes must be in [0, {self.num_classes}), got {self.classes}"
            )
        wanted = -math.inf if self.score_threshold is None else self.score_threshold
        return [wanted if label in self.classes else math.inf for label in range(self.num_classes)]

    def forward(
        self, output: Tensor, image_size: ImageSize | None = None, letterbox: Tensor | None = None
    ) -> Detections:
        """Detects in a batch of B images.

        Args:
            output: the head's output, in the layout that `objectness` names.
            image_size: `(height, width)` to clip the results to, or one such pair per image.
            letterbox: `[3]` or `[B, 3]`: the scale, left padding and top padding that fitted each
                image into the network's input (see `letterbox_for`). It is undone after
                suppression, and `image_size` is then the original image's.
        """
        first_class = 5 if self.objectness else 4
        channels = first_class + self.num_classes + self.num_extra
        # A traced size is a tensor, and comparing it would only draw a warning.
        if not torch.jit.is_tracing() and (
            output.dim() != 3 or output.shape[2 if self.objectness else 1] != channels
        ):
            layout = f"[B, N, {channels}]" if self.objectness else f"[B, {channels}, N]"
            raise ValueError(
                f"YoloPostProcess: output must have shape {layout} for num_classes="
                f"{self.num_classes} and num_extra={self.num_extra}, got {list(output.shape)}"
            )
        rows = output if self.objectness else output.transpose(1, 2)
        return Detections(
            *torch.ops.detops.detect(
                rows.narrow(2, 0, 4),
                rows.narrow(2, first_class, self.num_classes),
                self.iou_threshold,
                self.score_threshold,
                self.max_output,
                image_size=None if image_size is None else size_tensor(image_size),
                score_factors=rows.select(2, 4) if self.objectness else None,
                class_thresholds=self.class_thresholds,
                letterbox=letterbox,
                multi_label=self.multi_label,
                top_k=self.pre_nms_top_k,
                coding="cxcywh",
                suppress_by="image" if self.class_agnostic else "class",
            )
        )


def letterbox_for(image_size: ImageSize, input_size: ImageSize) -> Tensor:
    """The `letterbox` of images that were scaled to fit the network's input and centred in it.

    The scaled size is rounded to whole pixels, and an odd pixel of padding goes right or below.

    Args:
        image_size: the original `(height, width)`, or one such pair per image.
        input_size: the network input's `(height, width)`.

    Returns:
        float32 `[3]` or `[B, 3]`: scale, left padding, top padding.
    """
    # float64 rounds halves as the Python code that resized the images did.
    original = size_tensor(image_size).double()
    frame = size_tensor(input_size).to(original)
    ratios = frame / original
    scale = torch.minimum(ratios[..., :1], ratios[..., 1:])
    padding = ((frame - (original * scale).round()) / 2).floor()
    return torch.cat([scale, padding.flip(-1)], dim=-1).float()
