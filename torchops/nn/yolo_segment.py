"""The whole post-processing of a YOLO segmentation head."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor

from torchops._arguments import ImageSize, size_tensor
from torchops._native import native
from torchops._torchscript import script_if_tracing
from torchops.detection import MaskDetections, integers_in
from torchops.masks import Masks, masks_of
from torchops.nn._layer import placeholder, required_size
from torchops.nn._yolo_layer import YoloLayer
from torchops.nn.letterbox import scale_and_padding

_decode_masks = native(
    "decode_masks",
    "YoloSegmentPostProcess",
    {
        "coefficients": "output",
        "region": "the part of prototypes that image_size, letterbox and prototype_stride describe",
    },
)


class YoloSegmentPostProcess(YoloLayer):
    """`YoloPostProcess`, with each detection's mask in the original image.

    Args:
        num_prototypes: M. As many coefficients follow the classes in the head's output.
        prototype_stride: pixels of the network's input to one of a prototype.

    The rest are as in `YoloPostProcess`.
    """

    def __init__(
        self,
        num_classes: int,
        iou_threshold: float | None = 0.45,
        score_threshold: float | None = 0.25,
        max_output: int = 300,
        *,
        num_prototypes: int = 32,
        prototype_stride: int = 4,
        objectness: bool = False,
        nms_free: str | None = None,
        classes: Sequence[int] | None = None,
        class_agnostic: bool = False,
        multi_label: bool | None = None,
        pre_nms_top_k: int | None = None,
    ) -> None:
        super().__init__(
            num_classes,
            iou_threshold,
            score_threshold,
            max_output,
            objectness,
            nms_free,
            classes,
            class_agnostic,
            multi_label,
            pre_nms_top_k,
        )
        self.num_prototypes = num_prototypes
        self.prototype_stride = prototype_stride
        output = self._no_output(self.num_prototypes)
        prototypes = placeholder(0, max(self.num_prototypes, 0), 1, 1)
        YoloSegmentPostProcess.forward(self, output, prototypes, (1, 1))

    def forward(
        self,
        output: Tensor,
        prototypes: Tensor,
        image_size: ImageSize,
        letterbox: Tensor | None = None,
    ) -> MaskDetections:
        """Takes what `YoloPostProcess` does, and the head's `[B, M, h, w]` prototypes.

        Masks are resampled once, straight to `image_size`, and are empty outside their boxes.
        """
        if self.num_prototypes < 1 or self.prototype_stride < 1:
            raise ValueError(
                f"{self._name}: num_prototypes and prototype_stride must be positive, "
                f"got {self.num_prototypes} and {self.prototype_stride}"
            )
        rows = self._rows(output, self.num_prototypes)
        prototypes = _checked(self._name, prototypes, rows, self.num_prototypes)
        sizes = required_size(self._name, image_size)
        if letterbox is None:
            letterbox = size_tensor([1, 1, 0, 0])
        found = self._detect(rows, sizes, letterbox)
        boxes, scores, labels, indices, counts = found

        coefficients = self._extra(rows, found)
        sizes = sizes.reshape(-1, 2).expand(rows.shape[0], 2)
        regions = _regions(sizes, letterbox, self.prototype_stride)
        heights, widths = integers_in(sizes[:, 0].long()), integers_in(sizes[:, 1].long())
        masks: list[Masks] = []
        for i, (height, width) in enumerate(zip(heights, widths)):  # noqa: B905  (TorchScript)
            bits = _decode_masks(
                coefficients[i], prototypes[i], boxes[i], height, width, regions[i]
            )
            masks.append(masks_of(bits, width))
        if not torch.jit.is_scripting():  # noqa: SIM102  (TorchScript must skip the second test.)
            if torch.jit.is_tracing():  # A trace returns lists only of tensors.
                masks = cast(list[Masks], tuple(masks))
        return MaskDetections(boxes, scores, labels, indices, counts, masks)


def _regions(sizes: Tensor, letterbox: Tensor, stride: int) -> Tensor:
    """`[B, 4]`: the edges of each image, in a prototype's pixels."""
    scale, padding = scale_and_padding(letterbox.double())
    # It was resized to whole pixels. An edge that is a hair too far would sample the padding.
    resized = (sizes.to(scale).flip(1) * scale).round().clamp(min=1)
    return torch.cat([padding.expand_as(resized), padding + resized], 1) / stride


@script_if_tracing
def _checked(name: str, prototypes: Tensor, rows: Tensor, count: int) -> Tensor:
    if not isinstance(prototypes, Tensor):
        raise TypeError(f"{name}: prototypes must be a torch.Tensor: pass a tensor")
    images = rows.shape[0]
    if prototypes.dim() != 4 or prototypes.shape[0] != images or prototypes.shape[1] != count:
        raise ValueError(
            f"{name}: prototypes must have shape [{images}, {count}, h, w] for "
            f"num_prototypes={count}, got {list(prototypes.shape)}"
        )
    return prototypes
