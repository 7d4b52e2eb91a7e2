"""Fast, exact post-processing for object detection."""

from torchops import _fakes, _vmap, nn, onnx  # noqa: F401  (_fakes loads the native library)
from torchops._library import library_path
from torchops.boxes import box_area, box_convert, clip_boxes_to_image, remove_small_boxes
from torchops.coding import bbox_transform, bbox_transform_quantized, decode_boxes, encode_boxes
from torchops.detection import (
    Detections,
    KeypointDetections,
    MaskDetections,
    multiclass_nms,
    to_dicts,
)
from torchops.fusion import fuse_boxes
from torchops.losses import complete_box_iou_loss, distance_box_iou_loss, generalized_box_iou_loss
from torchops.masks import (
    Masks,
    mask_area,
    mask_iou,
    mask_nms,
    masks_to_boxes,
    pack_masks,
    unpack_masks,
)
from torchops.pairwise import box_iou, complete_box_iou, distance_box_iou, generalized_box_iou
from torchops.resampling import (
    decode_masks,
    heatmaps_to_keypoints,
    paste_masks,
    paste_masks_in_image,
    resize_masks,
)
from torchops.run_lengths import masks_to_rle, rle_to_masks
from torchops.shuffle import pixel_shuffle, pixel_unshuffle
from torchops.suppression import (
    batched_nms,
    fast_nms,
    merge_boxes,
    nms,
    nms_match,
    nms_rotated,
    nms_v4,
    soft_nms,
)

__version__ = "0.2.0"

__all__ = [
    "Detections",
    "KeypointDetections",
    "MaskDetections",
    "Masks",
    "batched_nms",
    "bbox_transform",
    "bbox_transform_quantized",
    "box_area",
    "box_convert",
    "box_iou",
    "clip_boxes_to_image",
    "complete_box_iou",
    "complete_box_iou_loss",
    "decode_boxes",
    "decode_masks",
    "distance_box_iou",
    "distance_box_iou_loss",
    "encode_boxes",
    "fast_nms",
    "fuse_boxes",
    "generalized_box_iou",
    "generalized_box_iou_loss",
    "heatmaps_to_keypoints",
    "library_path",
    "mask_area",
    "mask_iou",
    "mask_nms",
    "masks_to_boxes",
    "masks_to_rle",
    "merge_boxes",
    "multiclass_nms",
    "nms",
    "nms_match",
    "nms_rotated",
    "nms_v4",
    "nn",
    "onnx",
    "pack_masks",
    "paste_masks",
    "paste_masks_in_image",
    "pixel_shuffle",
    "pixel_unshuffle",
    "remove_small_boxes",
    "resize_masks",
    "rle_to_masks",
    "soft_nms",
    "to_dicts",
    "unpack_masks",
]
