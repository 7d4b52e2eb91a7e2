import itertools

import pytest
import torch
import torchvision.ops as tv

import torchops
from tests.support import scenes
from tests.support.calls import assert_identical

UPRIGHT, ROTATED = ["xyxy", "xywh", "cxcywh"], ["xywhr", "cxcywhr", "xyxyxyxy"]
DTYPES = [torch.float, torch.double, torch.int64]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "source, target", [*itertools.product(UPRIGHT, repeat=2), *itertools.product(ROTATED, repeat=2)]
)
def test_convert(dtype, source, target):
    if source in UPRIGHT:
        boxes = tv.box_convert(scenes.clustered(24), "xyxy", source)
    else:
        boxes = tv.box_convert(scenes.rotated(24), "cxcywhr", source)
    boxes = boxes.to(dtype).unflatten(0, (2, 12))
    converted = torchops.box_convert(boxes, source, target)
    assert converted.data_ptr() != boxes.data_ptr()
    torch.testing.assert_close(converted, tv.box_convert(boxes, source, target))


@pytest.mark.parametrize("dtype", DTYPES)
def test_area_clip_and_filter(dtype):
    boxes = (scenes.clustered(60) + 90).to(dtype)
    batched = boxes.unflatten(0, (3, 20))
    for fmt in UPRIGHT:
        assert_identical(torchops.box_area(batched, fmt), tv.box_area(batched, fmt))
    assert_identical(
        torchops.clip_boxes_to_image(batched, (30, 50)), tv.clip_boxes_to_image(batched, (30, 50))
    )
    assert_identical(torchops.remove_small_boxes(boxes, 15), tv.remove_small_boxes(boxes, 15))
    assert torchops.clip_boxes_to_image(boxes[:0], (30, 50)).shape == (0, 4)


def test_further_columns_as_in_torchvision():
    wide = torch.cat([scenes.clustered(20), scenes.clustered(20)], 1) + 90
    for boxes in (wide[:, :5], wide, wide[0]):
        assert_identical(torchops.box_area(boxes), tv.box_area(boxes))
        assert_identical(torchops.remove_small_boxes(boxes, 15), tv.remove_small_boxes(boxes, 15))
        assert_identical(torchops.box_convert(boxes, "xyxy", "xyxy"), boxes)
    for boxes in (wide, wide[:, :2], wide[0]):
        clipped = torchops.clip_boxes_to_image(boxes, (30, 50))
        assert_identical(clipped, tv.clip_boxes_to_image(boxes, (30, 50)))


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_float8_is_computed_in_float32(dtype):
    assert_identical(torchops.box_area(torch.tensor([0, 0, 4, 8]).to(dtype)), torch.tensor(32.0))


@pytest.mark.torchscript
def test_a_trace_goes_on_checking_shapes():
    convert = torch.jit.trace(lambda b: torchops.box_convert(b, "xyxy", "xywh"), torch.ones(2, 4))
    with pytest.raises(torch.jit.Error, match=r"must have shape \[\.\.\., 4\], got \[2, 3\]"):
        convert(torch.ones(2, 3))


def test_narrow_types_do_not_overflow():
    assert_identical(
        torchops.box_area(torch.tensor([0, 0, 50000, 50000]).int()), torch.tensor(50000**2)
    )
    assert_identical(
        torchops.box_area(torch.tensor([0, 0, 512, 512]).half()), torch.tensor(2.0**18)
    )
    byte_box = torch.tensor([[200, 200, 250, 100]], dtype=torch.uint8)
    assert torchops.box_convert(byte_box, "xyxy", "cxcywh").tolist() == [[225, 150, 50, -100]]
    assert torchops.remove_small_boxes(byte_box, 1).tolist() == []
    assert torchops.clip_boxes_to_image(byte_box, (90, 300)).tolist() == [[200, 90, 250, 90]]


def test_refusals():
    with pytest.raises(ValueError, match=r"box_convert: out_fmt must be one of .* got 'yxyx'"):
        torchops.box_convert(torch.ones(1, 4), "xyxy", "yxyx")
    with pytest.raises(NotImplementedError, match="both upright or both rotated"):
        torchops.box_convert(torch.ones(1, 4), "xyxy", "xywhr")
    with pytest.raises(ValueError, match=r"boxes must have shape \[\.\.\., 5\], got \[1, 4\]"):
        torchops.box_convert(torch.ones(1, 4), "xywhr", "cxcywhr")
    with pytest.raises(ValueError, match="box_area: fmt must be"):
        torchops.box_area(torch.ones(1, 5), "xywhr")
