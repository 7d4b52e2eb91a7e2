import pytest
import torch
import torchvision.ops as tv
from torch.autograd import gradcheck, gradgradcheck
from torchvision.models.detection._utils import BoxCoder

import torchops
from tests.support import scenes
from tests.support.samples import op_samples

WEIGHTS = (10.0, 8.0, 5.0, 4.0)
SIZES = torch.tensor([[40, 50], [45, 35]])
CODERS = {
    "decode": lambda a, b: torchops.decode_boxes(a, b, WEIGHTS, 0.1),
    "decode and clip": lambda a, b: torchops.decode_boxes(a, b, image_size=SIZES),
    "transform": lambda a, b: torchops.bbox_transform(a, b, (60, 70), 1.5, True, WEIGHTS, True),
}
IOUS = ["box_iou", "generalized_box_iou", "distance_box_iou", "complete_box_iou"]


def leaves(device, *tensors):
    return [tensor.to(device, torch.double).requires_grad_() for tensor in tensors]


def check(function, inputs):
    assert gradcheck(function, inputs, fast_mode=True)
    assert gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize("name", CODERS)
def test_decoders(device, name):
    check(CODERS[name], leaves(device, scenes.pile(3) / 4 + 30, torch.randn(2, 3, 8)))


def test_encoder(device):
    inputs = leaves(device, scenes.pile(3), scenes.pile(12).view(2, 3, 8))
    check(lambda a, b: torchops.encode_boxes(a, b, WEIGHTS), inputs)


@pytest.mark.parametrize("name", IOUS)
def test_ious(device, name):
    a, b = scenes.clustered(14).split([8, 6])
    check(getattr(torchops, name), leaves(device, a.view(2, 4, 4), b))


@pytest.mark.parametrize("name", ["pixel_shuffle", "pixel_unshuffle"])
def test_shuffles(device, name):
    check(lambda x: getattr(torchops, name)(x, 2), leaves(device, torch.rand(1, 4, 2, 4)))


def gradients(function, inputs):
    torch.manual_seed(1)
    output = function(*inputs)
    return torch.autograd.grad(output, inputs, torch.rand(output.shape).to(output))


@pytest.mark.parametrize("name", IOUS[:3])
def test_ties_as_in_torchvision(device, name):
    inputs = leaves(device, scenes.grid(20) + torch.tensor([0, 0, 1, 1]))
    ours = gradients(lambda boxes: getattr(torchops, name)(boxes, boxes), inputs)
    torch.testing.assert_close(
        ours, gradients(lambda boxes: getattr(tv, name)(boxes, boxes), inputs)
    )


@pytest.mark.parametrize("name", IOUS)
def test_flat_boxes_have_finite_gradients(device, name):
    found = gradients(getattr(torchops, name), leaves(device, scenes.grid(30), scenes.grid(30)))
    assert all(gradient.isfinite().all() and gradient.any() for gradient in found)


def test_half_deltas_alone(device):
    boxes = scenes.clustered(9).to(device)
    deltas = [torch.randn(9, 8, device=device).half().requires_grad_()]
    ours = gradients(lambda d: torchops.decode_boxes(boxes, d, WEIGHTS), deltas)
    theirs = gradients(lambda d: BoxCoder(WEIGHTS).decode_single(d.float(), boxes), deltas)
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("name", ["soft_nms", "merge_boxes", "multiclass_nms", "detect"])
@pytest.mark.parametrize("dtype", [torch.half, torch.float])
def test_suppression_is_detached(device, name, dtype):
    boxes, scores, *rest = op_samples()[name]
    inputs = [tensor.to(device, dtype).requires_grad_() for tensor in (boxes, scores)]
    assert not any(out.requires_grad for out in getattr(torch.ops.detops, name)(*inputs, *rest))


def test_rotated_iou_is_detached():
    boxes = scenes.rotated(3).requires_grad_()
    assert not torchops.box_iou(boxes, boxes, "cxcywhr").requires_grad


def test_forward_mode_is_refused_rather_than_zero():
    refused = pytest.raises(NotImplementedError, match="no forward-mode derivative")
    with refused, torch.autograd.forward_ad.dual_level():
        boxes = torch.autograd.forward_ad.make_dual(scenes.pile(2), torch.ones(2, 4))
        torchops.box_iou(boxes, boxes)


@pytest.mark.parametrize("name", IOUS)
def test_the_op_that_older_inductors_get(name):
    inputs = leaves("cpu", scenes.clustered(9), scenes.clustered(7))
    grad = torch.rand(9, 7, dtype=torch.double)
    expected = torch.autograd.grad(getattr(torchops, name)(*inputs), inputs, grad)
    a, b = (boxes.detach() for boxes in inputs)
    found = torch.ops.detops._iou_gradients(f"detops::{name}", a, b, "xyxy", 1e-7, grad)
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("leading, sizes", [((), SIZES[0]), ((), SIZES[:1]), ((2, 3), SIZES)])
def test_clipping_with_leading_dimensions(leading, sizes):
    inputs = leaves("cpu", scenes.pile(3) / 4 + 30, torch.randn(*leading, 3, 4))
    check(lambda a, b: torchops.decode_boxes(a, b, image_size=sizes), inputs)
