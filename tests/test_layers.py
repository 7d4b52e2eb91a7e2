"""The layers hand their options and tensors to the right places."""

import pickle

import numpy as np
import pytest
import torch

import torchops
from tests.routes.models import CLASSES, MODELS, Heads, Size, Suppressing
from tests.support import torchscript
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
    assert letterbox.tolist() == [[0.5, 0.5, 0, 140], [2, 2, 161, 0]]
    assert nn.letterbox_for((637, 640), (640, 640)).tolist() == [1, 1, 0, 1]
    output = torch.tensor([320.0, 160, 100, 80, 0.9]).view(1, 5, 1).expand(2, 5, 1)
    found = nn.YoloPostProcess(1)(output, sizes, letterbox)
    assert found.boxes[:, 0].tolist() == [[540, 0, 740, 120], [54.5, 60, 104.5, 100]]


def yolo_output(*rows, dtype=torch.float):
    return torch.tensor([rows], dtype=dtype).mT


def test_each_side_of_a_letterbox_has_its_own_scale(device):
    head, output = nn.YoloPostProcess(1), yolo_output([320, 300, 40, 40, 0.9]).to(device)
    found = head(output, (2160, 4096), nn.letterbox_for((2160, 4096), (352, 640)))
    assert found.boxes[0, 0].tolist() == pytest.approx([1920, 1744.6, 2176, 2000.2], abs=0.05)
    stretched = head(output, letterbox=torch.tensor([2, 0.5, 0, 0]))
    assert stretched.boxes[0, 0].tolist() == [150, 560, 170, 640]
    one_scale = head(output, letterbox=torch.tensor([2, 100, 20]))
    assert one_scale.boxes[0, 0].tolist() == [100, 130, 120, 150]
    assert nn.letterbox_for((1, 4000), (640, 640)).tolist() == pytest.approx([0.16, 1, 0, 319])


@pytest.mark.parametrize("dtype", [torch.half, torch.bfloat16])
def test_heads_do_not_round_coordinates_to_16_bits(dtype, device):
    output, size = yolo_output([600, 320, 2, 2, 0.9], dtype=dtype).to(device), (2160, 3840)
    found = nn.YoloPostProcess(1)(output, size, nn.letterbox_for(size, (640, 640)))
    assert_close(found.boxes[0, 0].cpu(), torch.tensor([3594.0, 1074, 3606, 1086]))
    anchors = torch.tensor([[3072, 3072, 3088, 3088]], dtype=dtype, device=device)
    deltas = torch.tensor([[[1 / 16, 0, 0, 0]]], dtype=dtype, device=device)
    found = nn.DetectionPostProcess()(deltas[..., :1], deltas, anchors)
    assert_close(found.boxes[0, 0].cpu(), torch.tensor([3073.0, 3072, 3089, 3088]))


@pytest.mark.parametrize("letterbox", [None, torch.tensor([1.0, 1, 0, 0])])
def test_yolo_clips_after_suppression(letterbox, device):
    # Inside the image the two are the same box. Whole, they overlap by a quarter.
    output = yolo_output([5, 5, 10, 10, 0.9], [20, 5, 40, 10, 0.8]).to(device)
    found = nn.YoloPostProcess(1, max_output=2)(output, (10, 10), letterbox)
    assert found.boxes.tolist() == [[[0, 0, 10, 10]] * 2]


def built_on_meta(build):
    with torch.device("meta"):
        return build().to_empty(device="cpu")


def averaged(build):
    model = torch.nn.Sequential(build(), torch.nn.Linear(1, 1))
    average = torch.optim.swa_utils.AveragedModel(model, use_buffers=True)
    for _ in range(2):
        average.update_parameters(model)
    return average.module[0]


@pytest.mark.parametrize("treat", [lambda build: build().bfloat16(), built_on_meta, averaged])
def test_options_are_not_weights(treat):
    output = yolo_output([5, 5, 4, 4, 0.3003, 0], [25, 5, 4, 4, 0.2997, 0], [45, 5, 4, 4, 0, 0.9])
    boxes, scores = output.mT.split([4, 2], 2)
    options = {"max_output": 2, "class_thresholds": [0.3, 1]}
    yolo = treat(lambda: nn.YoloPostProcess(2, 0.5, 0.3, 2, classes=[0]))
    multiclass = treat(lambda: nn.MultiClassNMS(0.5, None, **options))
    head = treat(lambda: nn.DetectionPostProcess(activation="none", **options))
    for found in [yolo(output), multiclass(boxes, scores), head(scores, 0 * boxes, boxes)]:
        assert found.indices.tolist() == [[0, -1]]


@pytest.mark.parametrize("route", torchscript.EAGER_AND_SCRIPTED)
def test_options_may_be_set_later(route):
    output = yolo_output([5, 5, 4, 4, 0.3, 0], [25, 5, 4, 4, 0, 0.95])
    head = route(nn.YoloPostProcess(2, max_output=1, classes=[0]))
    assert head(output).indices.item() == 0
    head.score_threshold = 0.9
    assert head(output).indices.item() == -1
    head.classes = [1]
    assert head(output).indices.item() == 1
    head.classes = []
    assert head(output).indices.item() == -1


@pytest.mark.torchscript
def test_options_of_any_number_type_script():
    two, half = np.int64(2), np.float32(0.5)
    late = nn.MultiClassNMS(0.5, 0.1, 5)
    late.score_threshold, late.max_output, late.class_thresholds = 0, two, np.zeros(2)
    output, image = torch.rand(1, 6, 9), torch.rand(4, 2, 2)
    boxes, scores = output.mT.split([4, 2], 2)
    for layer, inputs in [
        (nn.YoloPostProcess(two, half, class_agnostic=1, classes=np.arange(2)), [output]),
        (nn.DetectionPostProcess(top_k=two, multi_label=np.False_), [scores, boxes, boxes]),
        (nn.NMS(torch.tensor(0.5), 0, torch.tensor(2), np.int8(1)), [boxes[0], scores[0, :, 0]]),
        (nn.PixelShuffle(two), [image]),
        (late, [boxes, scores]),
    ]:
        assert_close(tuple(torch.jit.script(layer)(*inputs)), tuple(layer(*inputs)))


def traced_yolo(layer):
    return torch.jit.trace(layer, torch.zeros(1, 84, 100))


@pytest.mark.parametrize(
    "route", [*torchscript.EAGER_AND_SCRIPTED, torchscript.needing(traced_yolo)]
)
def test_yolo_refuses_another_layout(route):
    with pytest.raises(Exception, match=r"must have shape \[B, 84, N\].*got \[1, 8400, 84\]"):
        route(nn.YoloPostProcess(80))(torch.zeros(1, 8400, 84))


@pytest.mark.torchscript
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
    "score_threshold must be 0 or more": lambda: nn.DetectionPostProcess(
        0.5, None, activation="none", method="linear"
    ),
    "score_threshold must be a number": lambda: nn.YoloPostProcess(3, 0.5, np.nan, classes=[0]),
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
