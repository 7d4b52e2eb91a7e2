"""Programs that users saved must go on loading, so a schema may only gain optional arguments."""

# ruff: noqa: E501

import pytest
import torch
from expecttest import assert_expected_inline

from tests.routes.models import assert_same, op_schemas
from tests.routes.save_programs import SAVED, by_name
from tests.support import torchscript


def test_schemas_are_pinned():
    assert_expected_inline(
        "".join(f"{schema}\n" for schema in op_schemas().values()),
        """\
detops::batched_nms(Tensor boxes, Tensor scores, Tensor idxs, float iou_threshold, float? score_threshold=None, SymInt? max_output=None, int offset=0, str metric="iou") -> Tensor
detops::bbox_transform(Tensor boxes, Tensor deltas, Tensor image_size, float scale=1., bool apply_scale=False, float[] weights=[1., 1., 1., 1.], bool correct_transform_coords=False, float bbox_xform_clip=4.1351665567423561) -> Tensor
detops::bbox_transform_quantized(Tensor boxes, Tensor deltas, float boxes_scale, int boxes_zero_point, float deltas_scale, int deltas_zero_point, Tensor image_size, float scale=1., bool apply_scale=False, float[] weights=[1., 1., 1., 1.], bool correct_transform_coords=False, float bbox_xform_clip=4.1351665567423561) -> Tensor
detops::box_iou(Tensor boxes1, Tensor boxes2, str fmt="xyxy", str metric="iou", bool aligned=False) -> Tensor
detops::complete_box_iou(Tensor boxes1, Tensor boxes2, float eps=9.9999999999999995e-08) -> Tensor
detops::complete_box_iou_loss(Tensor boxes1, Tensor boxes2, float eps=9.9999999999999995e-08) -> Tensor
detops::decode_boxes(Tensor boxes, Tensor deltas, float[] weights=[1., 1., 1., 1.], float bbox_xform_clip=4.1351665567423561, Tensor? image_size=None) -> Tensor
detops::decode_masks(Tensor coefficients, Tensor prototypes, Tensor boxes, SymInt height, SymInt width, Tensor? region=None, float threshold=0.) -> Tensor
detops::detect(Tensor regression, Tensor scores, float? iou_threshold, float? score_threshold, SymInt max_output, Tensor? anchors=None, Tensor? image_size=None, Tensor? valid_counts=None, Tensor? score_factors=None, Tensor? class_thresholds=None, Tensor? level_sizes=None, Tensor? letterbox=None, str activation="none", bool geometric_mean=False, int? background=None, bool multi_label=True, SymInt? top_k=None, str top_k_per="image", str coding="xyxy", float[] weights=[1., 1., 1., 1.], float bbox_xform_clip=4.1351665567423561, float? min_size=None, str suppress_by="class", str method="hard", float sigma=0.5, SymInt? max_per_class=None) -> (Tensor, Tensor, Tensor, Tensor, Tensor)
detops::distance_box_iou(Tensor boxes1, Tensor boxes2, float eps=9.9999999999999995e-08) -> Tensor
detops::distance_box_iou_loss(Tensor boxes1, Tensor boxes2, float eps=9.9999999999999995e-08) -> Tensor
detops::encode_boxes(Tensor boxes, Tensor targets, float[] weights=[1., 1., 1., 1.]) -> Tensor
detops::fast_nms(Tensor boxes, Tensor scores, float iou_threshold, Tensor? idxs=None, SymInt? max_output=None, str metric="iou", str fmt="xyxy") -> Tensor
detops::fuse_boxes(Tensor boxes, Tensor scores, float iou_threshold=0.55000000000000004, Tensor? idxs=None, Tensor? sources=None, Tensor? weights=None) -> (Tensor, Tensor, Tensor)
detops::generalized_box_iou(Tensor boxes1, Tensor boxes2) -> Tensor
detops::generalized_box_iou_loss(Tensor boxes1, Tensor boxes2, float eps=9.9999999999999995e-08) -> Tensor
detops::heatmaps_to_keypoints(Tensor maps, Tensor rois) -> (Tensor, Tensor)
detops::mask_area(Tensor masks, SymInt width) -> Tensor
detops::mask_iou(Tensor masks1, SymInt width1, Tensor masks2, SymInt width2, str metric="iou") -> Tensor
detops::mask_nms(Tensor masks, SymInt width, Tensor scores, float iou_threshold, Tensor? idxs=None, SymInt? max_output=None, str metric="iou") -> Tensor
detops::masks_to_boxes(Tensor masks, SymInt width) -> Tensor
detops::merge_boxes(Tensor boxes, Tensor scores, float iou_threshold, Tensor? idxs=None, str metric="iou", str mode="weighted") -> (Tensor, Tensor)
detops::multiclass_nms(Tensor boxes, Tensor scores, float? iou_threshold, float? score_threshold, SymInt max_output, bool class_agnostic=False, bool multi_label=True, SymInt? pre_nms_top_k=None, SymInt? max_per_class=None, Tensor? class_thresholds=None) -> (Tensor, Tensor, Tensor, Tensor, Tensor)
detops::nms(Tensor boxes, Tensor scores, float iou_threshold, float? score_threshold=None, SymInt? max_output=None, int offset=0, str metric="iou") -> Tensor
detops::nms_match(Tensor boxes, Tensor scores, float iou_threshold, Tensor? idxs=None, str metric="iou") -> (Tensor, Tensor)
detops::nms_rotated(Tensor boxes, Tensor scores, float iou_threshold, Tensor? idxs=None, float? score_threshold=None, SymInt? max_output=None, str metric="iou") -> Tensor
detops::nms_v4(Tensor boxes, Tensor scores, SymInt max_output_size, Tensor iou_threshold, Tensor scores_threshold, bool pad_to_max_output_size=False) -> (Tensor, Tensor)
detops::pack_masks(Tensor dense) -> Tensor
detops::paste_masks(Tensor masks, Tensor boxes, SymInt height, SymInt width, float threshold=0.5) -> Tensor
detops::paste_masks_in_image(Tensor masks, Tensor boxes, SymInt height, SymInt width, int padding=1) -> Tensor
detops::pixel_shuffle(Tensor input, int upscale_factor) -> Tensor
detops::pixel_unshuffle(Tensor input, int downscale_factor) -> Tensor
detops::resize_masks(Tensor logits, SymInt height, SymInt width, Tensor? region=None, Tensor? boxes=None, float threshold=0.) -> Tensor
detops::soft_nms(Tensor boxes, Tensor scores, float iou_threshold=0.29999999999999999, float sigma=0.5, float min_score=0.001, str method="linear", int offset=0, Tensor? idxs=None, SymInt? max_output=None) -> (Tensor, Tensor)
detops::unpack_masks(Tensor masks, SymInt width) -> Tensor
""",
    )


@pytest.mark.parametrize(
    "path",
    [*map(torchscript.needing, sorted(SAVED.glob("*/*.pt"))), *sorted(SAVED.glob("*/*.pt2"))],
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_programs_from_earlier_versions_run(path):
    if torch.__version__ < path.parent.name.split("-torch-")[1].rsplit(".", 1)[0]:
        pytest.skip("torch does not promise to load what a later torch saved")
    inputs, expected = torch.load(path.with_name("calls.pth"))[path.stem]
    program = torch.export.load(path).module() if path.suffix == ".pt2" else torch.jit.load(path)
    assert_same(by_name(program(*inputs)), expected)
