"""The layers hand their options and tensors to the right places."""

import pickle

import pytest
import torch

import torchops
from tests.routes.models import CLASSES, MODELS, Heads, Size, Suppressing
from torchops import nn

assert_close = torch.testing.assert_close
LAYERS = [layer for model in MODELS for layer in model().children()]
GREEDY = {
    "iou_threshold": 0.6,
    "score_threshold": 0.2,
    "max_output": 7,
    "offset": 1,
    "metric": "ios",
}


def head_inputs(device):
    return [tensor.to(device) for tensor in Heads.inputs(Size(3, 120))]


def test_suppression_layers_are_their_functions(device):
    boxes, scores, idxs = (tensor.to(device) for tensor in Suppressing.inputs(Size(1, 200)))
    assert_close(nn.NMS(**GREEDY)(boxes, scores), torchops.nms(boxes, scores, **GREEDY))
    assert_close(
        nn.BatchedNMS(**GREEDY)(boxes, scores, idxs),
        torchops.batched_nms(boxes, scores, idxs, **GREEDY),
    )
    for options in [{}, {"sigma": 0.2, "min_score": 0.1, "method": "gaussian", "offset": 1}]:
        assert_close(
            nn.SoftNMS(**options)(boxes, scores, idxs),
            torchops.soft_nms(boxes, scores, idxs=idxs, **options),
        )


@pytest.mark.parametrize(
    "options",
    [
        {"class_agnostic": True, "pre_nms_top_k": 30},
        {"multi_label": False, "max_per_class": 3},
        {"class_thresholds": torch.tensor([0.1, 1, 0.99, 1, 0.98])},
    ],
)
def test_multiclass_layer_is_its_function(options, device):
    scores, deltas, anchors, _ = head_inputs(device)
    assert_close(
        nn.MultiClassNMS(0.5, 0.3, 40, **options).to(device)(anchors + deltas, scores),
        torchops.multiclass_nms(anchors + deltas, scores, 0.5, 0.3, 40, **options),
    )


def test_decoder_and_shuffles_are_their_functions():
    _, deltas, anchors, sizes = head_inputs("cpu")
    assert_close(
        nn.BoxDecoder((4, 3, 2, 1), 0.1)(anchors, deltas, list(map(tuple, sizes.tolist()))),
        torchops.decode_boxes(anchors, deltas, (4, 3, 2, 1), 0.1, sizes),
    )
    image = torch.rand(2, 9, 6, 6)
    assert_close(nn.PixelShuffle(3)(image), torch.nn.PixelShuffle(3)(image))
    assert_close(nn.PixelUnshuffle(3)(image), torch.nn.PixelUnshuffle(3)(image))


def test_detection_head_is_its_steps_one_by_one(device):
    scores, deltas, anchors, sizes = head_inputs(device)
    logits, factors = scores.logit(), torch.randn(scores.shape[:2], device=device)
    coding = {"weights": (4, 3, 2, 1), "bbox_xform_clip": 0.1}
    head = nn.DetectionPostProcess(0.4, 0.2, 25, top_k=90, max_per_class=6, **coding)
    boxes = torchops.decode_boxes(anchors, deltas, image_size=sizes, **coding)
    products = logits.sigmoid() * factors.sigmoid()[..., None]
    assert_close(
        head(logits, deltas, anchors, sizes, score_factors=factors),
        torchops.multiclass_nms(boxes, products, 0.4, 0.2, 25, pre_nms_top_k=90, max_per_class=6),
    )


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_output": 9, "background": -1, "multi_label": False, "geometric_mean": True},
        {"activation": "softmax", "top_k": 4, "top_k_per": "class", "suppress_by": "level"},
        {"coding": "distance", "weights": (0.2,) * 4, "min_size": 3, "suppress_by": "image"},
        {"method": "gaussian", "sigma": 0.2, "class_thresholds": torch.tensor([0.1, 1, 0.3, 1, 0])},
    ],
)
def test_detection_head_passes_each_option_by_its_name(options):
    scores, deltas, anchors, sizes = head_inputs("cpu")
    tensors = {
        "anchors": anchors,
        "image_size": sizes,
        "valid_counts": torch.tensor([120, 0, 70]),
        "score_factors": torch.randn(3, 120),
        "level_sizes": torch.tensor([100, 20]),
    }
    defaults = {"max_output": 100, "activation": "sigmoid", "coding": "delta"}
    expected = torch.ops.detops.detect(deltas, scores, 0.5, 0.05, **tensors, **defaults | options)
    assert expected[-1].sum() > 0
    assert_close(nn.DetectionPostProcess(**options)(scores, deltas, **tensors), expected)


@pytest.mark.parametrize("objectness", [False, True])
@pytest.mark.parametrize(
    "options", [{}, {"multi_label": True, "class_agnostic": True, "pre_nms_top_k": 50}]
)
def test_yolo_layouts(objectness, options, device):
    scores, deltas, anchors, _ = head_inputs(device)
    fields, extra = anchors + deltas, torch.ones_like(deltas)
    factors = torch.rand_like(scores[..., :1])
    if objectness:
        output, scores = torch.cat([fields, factors, scores, extra], 2), scores * factors
    else:
        output = torch.cat([fields, scores, extra], 2).mT.contiguous()
    boxes = torchops.box_convert(fields, "cxcywh", "xyxy")
    assert_close(
        nn.YoloPostProcess(CLASSES, num_extra=4, objectness=objectness, **options)(output),
        torchops.multiclass_nms(boxes, scores, 0.45, 0.25, 300, **{"multi_label": False} | options),
    )


@pytest.mark.parametrize("threshold", [0.25, None])
def test_yolo_class_filter_does_not_relabel(threshold):
    output = torch.tensor([[[10.0, 10, 4, 4, 0.9, 0.8], [30, 30, 4, 4, 0.1, 0.7]]]).mT
    found = nn.YoloPostProcess(2, score_threshold=threshold, max_output=2, classes=[1])(output)
    assert (found.indices.tolist(), found.labels.tolist()) == ([[1, -1]], [[1, -1]])


def test_yolo_undoes_the_letterbox_and_clips():
    sizes = [(720, 1280), (320, 159)]
    letterbox = nn.letterbox_for(sizes, (640, 640))
    assert letterbox.tolist() == [[0.5, 0, 140], [2, 161, 0]]
    assert nn.letterbox_for((637, 640), (640, 640)).tolist() == [1, 0, 1]
    output = torch.tensor([320.0, 160, 100, 80, 0.9]).view(1, 5, 1).expand(2, 5, 1)
    found = nn.YoloPostProcess(1)(output, sizes, letterbox)
    assert found.boxes[:, 0].tolist() == [[540, 0, 740, 120], [54.5, 60, 104.5, 100]]


@pytest.mark.parametrize("route", [lambda layer: layer, torch.jit.script])
def test_yolo_refuses_another_layout(route):
    with pytest.raises(Exception, match=r"must have shape \[B, 84, N\].*got \[1, 8400, 84\]"):
        route(nn.YoloPostProcess(80))(torch.zeros(1, 8400, 84))


def test_scripted_layers_take_every_form_of_image_size():
    _, deltas, anchors, _ = head_inputs("cpu")
    decoder = torch.jit.script(nn.BoxDecoder())
    for size in [(60, 80), [60, 80], [(60, 80)] * 3, torch.tensor([60, 80])]:
        assert decoder(anchors, deltas, size).amax((0, 1))[2:].tolist() == [80, 60]


def test_to_dicts_drops_the_padding():
    boxes = torch.tensor([[0.0, 0, 5, 5], [9, 9, 12, 12]]).expand(2, 2, 4)
    scores = torch.tensor([[[0.0, 0.5], [0.75, 0]], [[0, 0], [0, 0]]])
    some, none = torchops.to_dicts(torchops.multiclass_nms(boxes, scores, 0.5, 0.1, 4))
    assert {key: value.tolist() for key, value in some.items()} == {
        "boxes": [[9, 9, 12, 12], [0, 0, 5, 5]],
        "scores": [0.75, 0.5],
        "labels": [0, 1],
    }
    assert [list(value.shape) for value in none.values()] == [[0, 4], [0], [0]]


BAD_OPTIONS = {
    "iou_threshold must": lambda: nn.NMS(1.5),
    "metric must": lambda: nn.BatchedNMS(0.5, metric="dice"),
    "sigma must": lambda: nn.SoftNMS(sigma=0),
    "max_output must": lambda: nn.MultiClassNMS(0.5, 0.1, -1),
    "weights must": lambda: nn.BoxDecoder((1, 1, 1)),
    "upscale_factor must": lambda: nn.PixelShuffle(0),
    "downscale_factor must": lambda: nn.PixelUnshuffle(-2),
    "activation must": lambda: nn.DetectionPostProcess(activation="relu"),
    "background must": lambda: nn.DetectionPostProcess(background=2, class_thresholds=[0, 0]),
    "classes must be in": lambda: nn.YoloPostProcess(3, classes=[3]),
    "num_classes must": lambda: nn.YoloPostProcess(0),
    "top_k must": lambda: nn.YoloPostProcess(3, pre_nms_top_k=-1),
}


@pytest.mark.parametrize("message", BAD_OPTIONS)
@pytest.mark.parametrize("default_device", ["cpu", "meta"])
def test_bad_options_raise_in_the_constructor(message, default_device):
    with torch.device(default_device), pytest.raises((ValueError, RuntimeError), match=message):
        BAD_OPTIONS[message]()


@pytest.mark.parametrize("layer", LAYERS, ids=lambda layer: type(layer).__name__)
def test_layers_add_nothing_to_a_checkpoint_and_pickle(layer):
    assert not layer.state_dict()
    assert repr(pickle.loads(pickle.dumps(layer))) == repr(layer)


def test_repr_shows_thresholds_and_what_is_not_default():
    assert repr(nn.NMS(0.5, metric="ios")) == (
        "NMS(iou_threshold=0.5, score_threshold=None, metric='ios')"
    )
    assert repr(nn.DetectionPostProcess(top_k=9, class_thresholds=[0.1, 0.2])) == (
        "DetectionPostProcess(iou_threshold=0.5, score_threshold=0.05, "
        "class_thresholds=<2 values>, top_k=9)"
    )
