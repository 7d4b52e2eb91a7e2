"""Resizing, decoding and pasting masks."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torchvision.models.detection import roi_heads

from tests.reference import masks as reference
from tests.support import scenes
from tests.support.calls import assert_identical, on
from tests.support.mask_samples import blobs, boxes_in, packed
from tests.support.workspace import python
from torchops.masks import unpack_masks
from torchops.resampling import decode_masks, paste_masks, paste_masks_in_image, resize_masks

NAN, INF = math.nan, math.inf
# Source and image: enlarging, shrinking, both, neither, and widths around bytes, groups and words.
SIZES = [
    ((1, 1), (5, 9)),
    ((6, 7), (1, 1)),
    ((8, 8), (33, 64)),
    ((7, 9), (40, 301)),
    ((9, 63), (20, 131)),
    ((12, 64), (12, 64)),
    ((5, 130), (11, 263)),
    ((50, 200), (13, 23)),
    ((40, 10), (9, 47)),
    ((3, 70), (10, 69)),
]
each_size = pytest.mark.parametrize("source, size", SIZES, ids=str)
ODD_BOXES = [
    [-30, -30, -5, -5],
    [100, 3, 200, 9],
    [30, 15, 10, 2],
    [NAN, 0, 20, 10],
    [0, 0, 20, NAN],
    [-INF, -INF, INF, INF],
    [-1e30, 2, 3e38, 9],
    [5, 5, 5, 5],
    [8, 2, 9, 3],
    [7.01, 1.01, 16.01, 9],
]


def assert_thresholded(masks, values, threshold=0.0, rounding=2e-4):
    """Pixels may differ only where the value is within rounding of the threshold."""
    assert masks.width == values.shape[2]
    dense = unpack_masks(masks)
    assert_identical(masks.bits, packed(dense))  # The spare bits are 0.
    assert dense.shape == values.shape
    differing = values[dense != (values > threshold)]
    assert ((differing - threshold).abs() <= rounding).all()


@each_size
@pytest.mark.parametrize("dtype, rounding", [(torch.float, 2e-4), (torch.double, 1e-11)])
def test_resizing_is_interpolate(device, source, size, dtype, rounding):
    logits = torch.cat([blobs(3, *source), torch.randn(1, *source)]).to(dtype)
    expected = F.interpolate(logits[None], size, mode="bilinear")[0]
    for threshold in (0.0, -1.5):
        masks = on(device, resize_masks, logits, size, threshold=threshold)
        assert_thresholded(masks, expected, threshold, rounding)


@each_size
def test_regions_and_boxes(device, source, size):
    logits, boxes = blobs(6, *source) + 2, boxes_in(6, *size)
    h, w = source
    for region in (None, [0.3 * w, 0.1 * h, 0.8 * w, 0.75 * h]):
        masks = on(device, resize_masks, logits, size, region, boxes)
        assert_thresholded(masks, reference.resized(logits, size, region, boxes))


def test_a_whole_pixel_region_is_a_crop(device):
    logits = blobs(3, 20, 30)
    crop = logits[:, 4:17, 3:21].clone()
    logits[:, :4] = logits[:, 17:] = logits[:, :, :3] = logits[:, :, 21:] = NAN
    expected = F.interpolate(crop[None], (37, 50), mode="bilinear")[0]
    for region in ([3, 4, 21, 17], (3, 4, 21, 17), torch.tensor([3, 4, 21, 17])):
        assert_thresholded(on(device, resize_masks, logits, (37, 50), region), expected)
    # A region may stay on the CPU.
    masks = resize_masks(logits.to(device), (37, 50), region)
    assert_thresholded(masks._replace(bits=masks.bits.cpu()), expected)


@pytest.mark.parametrize("region", [[NAN] * 4, [-INF, -5, INF, 1e30], [7, 7, 2, 2]])
def test_a_bad_region_on_a_gpu_reads_only_the_logits(gpu, region):
    masks = on(gpu, resize_masks, torch.ones(2, 9, 9), (20, 300), torch.tensor(region))
    assert unpack_masks(masks).all()


def test_odd_boxes(device):
    boxes, logits = torch.tensor(ODD_BOXES), torch.ones(len(ODD_BOXES), 4, 4)
    masks = on(device, resize_masks, logits, (17, 43), None, boxes)
    assert_identical(masks.bits, packed(reference.resized(logits, (17, 43), None, boxes) > 0))
    assert unpack_masks(masks).sum((1, 2)).tolist() == [0, 0, 0, 0, 0, 731, 301, 0, 1, 63]


def test_a_value_at_the_threshold_is_outside(device):
    logits = torch.tensor([[[-1.0, 3.0]], [[0.0, 0.0]]])
    assert on(device, resize_masks, logits, (1, 4)).bits.flatten().tolist() == [0b00110000, 0]


def test_values_that_are_not_finite(device):
    logits = blobs(4, 9, 80) + 3
    for mask, value in zip(logits, [NAN, INF, -INF, INF], strict=True):
        mask[torch.rand(9, 80) < 0.05] = value
    logits[3, 4:] = INF
    for size in [(18, 320), (9, 80)]:
        assert_thresholded(on(device, resize_masks, logits, size), reference.resized(logits, size))


@each_size
@pytest.mark.parametrize("depth", [1, 5])
def test_decoding(device, source, size, depth):
    coefficients, prototypes = torch.randn(5, depth), blobs(depth, *source)
    boxes, (h, w) = boxes_in(5, *size), source
    boxes[0] = torch.tensor([0, 0, size[1], size[0]])
    logits = (coefficients.double() @ prototypes.double().flatten(1)).view(5, h, w)
    for region in (None, [0, 0.2 * h, w, 0.8 * h]):
        masks = on(device, decode_masks, coefficients, prototypes, boxes, size, region, 0.5)
        assert_thresholded(masks, reference.resized(logits, size, region, boxes), 0.5, 1e-3)


@pytest.mark.large
@pytest.mark.parametrize("count", [1, 20])
def test_a_yolo_head_in_bands(device, count):
    coefficients, prototypes = torch.randn(count, 32) / 4, blobs(32, 160, 160)
    boxes, size, region = boxes_in(count, 1080, 810), (1080, 810), [20, 0, 140, 160]
    logits = (coefficients @ prototypes.flatten(1)).view(count, 160, 160)
    expected = reference.resized(logits, size, region, boxes)
    assert_thresholded(
        on(device, decode_masks, coefficients, prototypes, boxes, size, region), expected
    )
    assert_thresholded(on(device, resize_masks, logits, size, region, boxes), expected)


@pytest.mark.large
def test_resizing_a_segmenters_output(device, request):
    """`--recordings` replaces the noisy blobs by its masks.npz, whose int8 logits are quarters."""
    logits = (blobs(12, 256, 256) * 4 + torch.randn(12, 256, 256)).round()
    if folder := request.config.getoption("--recordings"):
        logits = torch.from_numpy(np.load(f"{folder}/masks.npz")["logits"])
    size, region = (500, 333), [0, 0, 170.5, 256]
    masks = on(device, resize_masks, logits, size, region)
    assert_thresholded(masks, reference.resized(logits, size, region), rounding=1e-3)


@pytest.mark.parametrize("size", [(1, 1), (13, 21), (60, 150)], ids=str)
@pytest.mark.parametrize(
    "source, padding", [((28, 28), 1), ((1, 1), 1), ((6, 9), 0), ((7, 7), 3), ((7, 7), -1)]
)
@pytest.mark.parametrize("dtype", [torch.float, torch.double])
def test_pasting_is_torchvisions(device, size, source, padding, dtype):
    masks, boxes = blobs(7, *source).sigmoid()[:, None].to(dtype), boxes_in(7, *size).to(dtype)
    expected = roi_heads.paste_masks_in_image(masks, boxes, size, padding)
    pasted = on(device, paste_masks_in_image, masks, boxes, size, padding)
    torch.testing.assert_close(pasted, expected)
    if padding == 1:
        for given, threshold in [(masks, 0.5), (masks[:, 0], 0.0), (masks, -0.5)]:
            bits = on(device, paste_masks, given, boxes, size, threshold)
            assert_thresholded(bits, expected[:, 0], threshold, 1e-5)


def test_pasting_into_odd_boxes(device):
    boxes, masks = torch.tensor(ODD_BOXES), torch.rand(len(ODD_BOXES), 1, 5, 5)
    pasted = on(device, paste_masks_in_image, masks, boxes, (17, 43))
    assert not pasted[:7].any()  # torchvision raises for most of these.
    expected = roi_heads.paste_masks_in_image(masks[7:], boxes[7:], (17, 43))
    torch.testing.assert_close(pasted[7:], expected)
    assert_thresholded(on(device, paste_masks, masks, boxes, (17, 43)), pasted[:, 0], 0.5)
    # The work does not grow with the part of a box that is outside the image.
    vast = torch.tensor([[-1e9, -1e9, 1e9, 1e9]])
    middle = on(device, paste_masks_in_image, masks[:1], vast, (17, 43))
    torch.testing.assert_close(middle, masks[0, 0, 2, 2].expand(1, 1, 17, 43))


def producers(small, coefficients, boxes):
    return [
        resize_masks(small, (21, 45), None, boxes),
        decode_masks(coefficients, small, boxes, (21, 45)),
        paste_masks(small, boxes, (21, 45)),
    ]


@pytest.mark.parametrize("dtype", [torch.half, torch.bfloat16, torch.int8])
def test_narrow_dtypes_are_computed_in_float32(device, dtype):
    inputs = [each.to(dtype) for each in (blobs(4, 9, 37), torch.randn(4, 4), boxes_in(4, 21, 45))]
    wide = [each.float() for each in inputs]
    assert_identical(on(device, producers, *inputs), on(device, producers, *wide))
    expected = on(device, paste_masks_in_image, wide[0], wide[2], (21, 45))
    pasted = on(device, paste_masks_in_image, inputs[0], inputs[2], (21, 45))
    assert_identical(pasted, expected.to(dtype) if dtype.is_floating_point else expected)


def test_strides(device):
    inputs = blobs(4, 9, 37), torch.randn(4, 4), boxes_in(4, 21, 45)
    expected = on(device, producers, *inputs)
    for laid_out in zip(*map(scenes.layouts, inputs), strict=True):
        assert_identical(on(device, producers, *laid_out), expected)


@pytest.mark.parametrize("count, size", [(0, (5, 9)), (2, (0, 9)), (2, (5, 0))])
def test_no_masks_or_no_pixels(device, count, size):
    small, boxes = torch.ones(count, 3, 3), torch.ones(count, 4)
    for masks in (
        on(device, resize_masks, small, size),
        on(device, decode_masks, torch.ones(count, 2), torch.ones(2, 3, 3), boxes, size),
        on(device, paste_masks, small, boxes, size),
    ):
        assert unpack_masks(masks).shape == (count, *size)
    assert on(device, paste_masks_in_image, small, boxes, size).shape == (count, 1, *size)


def test_forms_of_the_size():
    logits = blobs(2, 5, 5)
    expected = resize_masks(logits, (7, 12))
    for size in ([7, 12], torch.Size([7, 12]), np.array([7, 12]), torch.tensor([7.0, 12.0])):
        masks = resize_masks(logits, size)
        assert type(masks.width) is int
        assert_identical(masks, expected)


@pytest.mark.heap
def test_memory_is_little_more_than_the_result():
    script = """
import re, torch
from pathlib import Path
from tests.support.mask_samples import blobs, boxes_in
from torchops.resampling import decode_masks, paste_masks, resize_masks

def resident(field):
    return 1024 * int(re.search(field + r":\\s*(\\d+)", Path("/proc/self/status").read_text())[1])

logits, boxes, size = blobs(100, 160, 160), boxes_in(100, 3000, 4000), (3000, 4000)
resize_masks(logits, (64, 64))  # Starts the threads.
before = resident("VmRSS")
resize_masks(logits, size)
decode_masks(torch.randn(100, 32), logits[:32], boxes, size)
result = paste_masks(logits, boxes, size).bits.nbytes
print((resident("VmHWM") - before) / result)
"""
    assert 0.9 < float(python("-c", script, OMP_NUM_THREADS="2")) < 1.2


SMALL, BOXES = torch.ones(2, 4, 6), torch.ones(2, 4)


@pytest.mark.parametrize(
    "function, arguments, message",
    [
        (resize_masks, [SMALL[0], (5, 5)], r"resize_masks: logits must have shape \[K, h, w\]"),
        (resize_masks, [SMALL[:, :0], (5, 5)], "logits must have a height and width from 1"),
        (resize_masks, [SMALL, 5], r"resize_masks: image_size must be \(height, width\), got 5"),
        (resize_masks, [SMALL, torch.ones(2, 2)], r"image_size must be \(height, width\)"),
        (resize_masks, [SMALL, (5.5, 5)], "image_size must be whole numbers, got 5.5"),
        (resize_masks, [SMALL, (-1, 5)], r"image_size must .* from 0 to 16777216, got \[-1, 5\]"),
        (resize_masks, [SMALL, (2**62, 2**62)], "image_size must have a height and width from"),
        (resize_masks, [SMALL, (2**18, 2**18)], "image_size must give at most 68719476736 pixels"),
        (resize_masks, [SMALL, (5, 5), [0, 0, 7, 4]], "region must have 0 <= x1 < x2 <= 6 and"),
        (resize_masks, [SMALL, (5, 5), [0, 2, 6, 2]], "region must have .* y1 < y2 <= 4"),
        (resize_masks, [SMALL, (5, 5), [0, NAN, 6, 2]], "region must have"),
        (resize_masks, [SMALL, (5, 5), [0, 0, 6]], r"region must have shape \[4\]"),
        (resize_masks, [SMALL, (5, 5), None, BOXES[:1]], r"boxes must have shape \[2, 4\]"),
        (resize_masks, [SMALL, (5, 5), None, None, NAN], "resize_masks: threshold must"),
        (decode_masks, [BOXES, SMALL, BOXES, (5, 5)], r"prototypes must have shape \[4, h, w\]"),
        (decode_masks, [SMALL, SMALL, BOXES, (5, 5)], r"coefficients must have shape \[K, M\]"),
        (paste_masks, [SMALL, BOXES.to("meta"), (5, 5)], "boxes must be on the device of masks"),
        (
            paste_masks,
            [torch.ones(2, 3, 4, 4), BOXES, (5, 5)],
            r"masks must have shape \[K, m, m\]",
        ),
        (paste_masks_in_image, [SMALL, BOXES, (5, 5), -2], "padding must be from -1 to"),
        (paste_masks_in_image, [SMALL, BOXES, (2**20, 2**20)], "img_shape must give at most"),
    ],
)
def test_errors(function, arguments, message):
    with pytest.raises(RuntimeError, match=message):
        function(*arguments)


def test_the_limit_is_above_a_thousand_masks_at_50_megapixels():
    masks = resize_masks(torch.empty(1000, 4, 4, device="meta"), (6124, 8165))
    assert masks.bits.shape == (1000, 6124, 1021)


@pytest.mark.large
def test_huge_results_are_ordinary_tensors(device):
    masks, boxes = torch.rand(9, 1, 7, 7), torch.tensor([[5.0, 9, 700, 300]]).repeat(9, 1)
    boxes[4:] = 0
    for paste, size in (paste_masks, 6000), (paste_masks_in_image, 1000):
        whole, *parts = (
            on(device, paste, masks[some], boxes[some], (size, size))
            for some in (slice(9), slice(5), slice(5, 9))
        )
        if paste is paste_masks:
            whole, parts = whole.bits, [part.bits for part in parts]
        assert whole.nbytes > 2**25 and torch.equal(whole, torch.cat(parts))
        assert torch.equal(whole.resize_(10, *whole.shape[1:]).share_memory_()[:5], parts[0])
