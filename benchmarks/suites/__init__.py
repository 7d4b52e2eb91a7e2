"""The suites, by the name that `--op` takes. Each yields the cases that suit the device."""

from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.case import Case, Settings
from benchmarks.suites import (
    batched_nms,
    box_coding,
    box_iou,
    compat_mmcv,
    fast_nms,
    fuse_boxes,
    growth,
    interfaces,
    layers,
    mask_producers,
    masks,
    multiclass_nms,
    nms,
    nms_rotated,
    nms_variants,
    onnx_export,
    shuffle,
    soft_nms,
    torchvision_models,
    training,
    ultralytics,
)

SUITES: dict[str, Callable[[Settings], Iterator[Case]]] = {
    "nms": nms.cases,
    "nms_hard_shapes": nms.hard_shape_cases,
    "nms_switches": nms.switch_cases,
    "growth": growth.cases,
    "batched_nms": batched_nms.cases,
    "soft_nms": soft_nms.cases,
    "nms_match": nms_variants.nms_match_cases,
    "nms_v4": nms_variants.nms_v4_cases,
    "merge_boxes": nms_variants.merge_boxes_cases,
    "multiclass_nms": multiclass_nms.cases,
    "nms_rotated": nms_rotated.cases,
    "fast_nms": fast_nms.cases,
    "fuse_boxes": fuse_boxes.cases,
    **{op: partial(box_coding.cases, op) for op in box_coding.TRIALS},
    **{op: partial(box_iou.cases, op) for op in box_iou.OPS},
    **{op: partial(shuffle.cases, op) for op in shuffle.OPS},
    **mask_producers.SUITES,
    **masks.SUITES,
    "interfaces": interfaces.cases,
    "compat_mmcv": compat_mmcv.cases,
    "onnx_export": onnx_export.cases,
    "training": training.cases,
    "layers": layers.cases,
    "torchvision_models": torchvision_models.cases,
    "compat_ultralytics": ultralytics.suppression_cases,
    "ultralytics_postprocess": ultralytics.postprocess_cases,
}
