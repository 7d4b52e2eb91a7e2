"""The post-processing of torchvision's detectors, before and after `accelerate`.

Each is built as torchvision builds it for COCO, and is given seeded head outputs for two 800x1,088
images (300x300 for SSD). Networks and anchor generators are not timed. Mask R-CNN's two stages are
Faster R-CNN's.
"""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torchvision.models import detection
from torchvision.models.detection.image_list import ImageList

from benchmarks.case import Case, Contender, Settings, Target, Trial
from benchmarks.workloads.heads import head_outputs
from torchops.compat.torchvision import accelerate

IMAGES, CLASSES, IMAGE_SIZE = 2, 91, (800, 1088)

# From a model, before or after, to its post-processing, which returns each image's boxes.
Stage = Callable[[Any], Callable[[], list[Tensor]]]


class Recorded(torch.nn.Module):
    """Stands in for a part that is not timed."""

    def __init__(self, output: Any) -> None:
        super().__init__()
        self.output = output

    def forward(self, *_: Any) -> Any:
        return self.output


def cases(settings: Settings) -> Iterator[Case]:
    for name, (build, prepare) in SUBJECTS.items():
        trial = partial(_trial, build, prepare, settings)
        yield Case(f"{name} (seeded, batch of {IMAGES})", trial, Target(10), headline=True)


def _trial(build: Callable[..., Any], prepare: Callable[..., Stage], settings: Settings) -> Trial:
    model = build(weights=None, weights_backbone=None).eval()
    fast = accelerate(copy.deepcopy(model))
    torch.manual_seed(settings.seed)
    stage = prepare(model, settings.device)
    before = stage(model)
    return Trial(
        Contender("torchops", stage(fast)),
        [Contender("torchvision", before)],
        verify=lambda answer: _same_boxes(answer, before()),
        compare=_same_boxes,
    )


def _same_boxes(answer: list[Tensor], expected: list[Tensor]) -> str | None:
    """In any order, since rounding may swap nearly equal scores."""
    for ours, theirs in zip(answer, expected, strict=True):
        if len(ours) != len(theirs) or len(theirs) == 0:
            return f"{len(ours):,} boxes, not {len(theirs):,}"
        if missing := int((torch.cdist(theirs, ours, p=1).amin(1) > 0.05).sum()):
            return f"{missing:,} of {len(theirs):,} boxes are missing"
    return None


def _layout(
    model: Any, generator: Any, size: tuple[int, int], device: torch.device
) -> tuple[ImageList, list[Tensor], list[Tensor]]:
    """A batch, feature maps of the right sizes for it, and its anchors."""
    shapes = copy.deepcopy(model.backbone).to("meta")(torch.empty(1, 3, *size, device="meta"))
    maps = [torch.empty(IMAGES, 0, *each.shape[2:], device=device) for each in shapes.values()]
    images = ImageList(torch.empty(IMAGES, 0, *size, device=device), [size] * IMAGES)
    return images, maps, generator(images, maps)


def _boxes_of(model: Any, *arguments: Any) -> Callable[[], list[Tensor]]:
    return lambda: [image["boxes"] for image in model.postprocess_detections(*arguments)]


def _pyramid(model: Any, device: torch.device) -> Stage:
    images, maps, anchors = _layout(model, model.anchor_generator, IMAGE_SIZE, device)
    logits, deltas = head_outputs(anchors, CLASSES, model.box_coder)
    outputs = {"cls_logits": logits, "bbox_regression": deltas}
    if isinstance(model, detection.FCOS):
        outputs["bbox_ctrness"] = torch.randn_like(logits[..., :1])
    per_cell = model.anchor_generator.num_anchors_per_location()[0]
    levels = [per_cell * each.shape[2] * each.shape[3] for each in maps]
    split = {name: list(output.split(levels, 1)) for name, output in outputs.items()}
    split_anchors = [list(each.split(levels)) for each in anchors]
    return lambda model: _boxes_of(model, split, split_anchors, images.image_sizes)


def _ssd(model: Any, device: torch.device) -> Stage:
    images, _, anchors = _layout(model, model.anchor_generator, (300, 300), device)
    logits, deltas = head_outputs(anchors, CLASSES, model.box_coder, background=True)
    outputs = {"cls_logits": logits, "bbox_regression": deltas}
    return lambda model: _boxes_of(model, outputs, anchors, images.image_sizes)


def _proposals(model: Any, device: torch.device) -> Stage:
    images, maps, anchors = _layout(model, model.rpn.anchor_generator, IMAGE_SIZE, device)
    cells = [each.shape[2] * each.shape[3] for each in maps]

    def as_maps(output: Tensor) -> list[Tensor]:
        levels = zip(output.reshape(IMAGES, sum(cells), -1).split(cells, 1), maps, strict=True)
        return [level.mT.unflatten(2, like.shape[2:]).contiguous() for level, like in levels]

    outputs = tuple(map(as_maps, head_outputs(anchors, 1, model.rpn.box_coder)))

    def stage(model: Any) -> Callable[[], list[Tensor]]:
        model.rpn.head, model.rpn.anchor_generator = Recorded(outputs), Recorded(anchors)
        return lambda: model.rpn(images, {})[0]

    return stage


def _box_head(model: Any, device: torch.device) -> Stage:
    proposals = _proposals(model, device)(copy.deepcopy(model))()
    coder = model.roi_heads.box_coder
    outputs = [head_outputs([each], CLASSES, coder, background=True) for each in proposals]
    logits, deltas = (torch.cat(parts, 1)[0] for parts in zip(*outputs, strict=True))
    arguments = (logits, deltas.repeat(1, CLASSES), proposals, [IMAGE_SIZE] * IMAGES)
    return lambda model: lambda: model.roi_heads.postprocess_detections(*arguments)[0]


SUBJECTS: dict[str, tuple[Callable[..., Any], Callable[..., Stage]]] = {
    "RetinaNet": (detection.retinanet_resnet50_fpn, _pyramid),
    "FCOS": (detection.fcos_resnet50_fpn, _pyramid),
    "SSD": (detection.ssd300_vgg16, _ssd),
    "Faster and Mask R-CNN, proposals": (detection.fasterrcnn_resnet50_fpn, _proposals),
    "Faster and Mask R-CNN, detections": (detection.fasterrcnn_resnet50_fpn, _box_head),
}
