"""Small box helpers with torchvision's signatures, in plain tensor code."""

import math

import torch
from torch import Tensor

from torchops._precision import widened
from torchops._torchscript import script_if_tracing


def box_area(boxes: Tensor, fmt: str = "xyxy") -> Tensor:
    """The areas `[...]` of upright boxes `[..., 4]`: int64 for integers, else float32 or wider.

    Further columns, such as a score and a class, are ignored.
    """
    if fmt not in ["xyxy", "xywh", "cxcywh"]:
        raise ValueError(f"box_area: fmt must be 'xyxy', 'xywh' or 'cxcywh', got '{fmt}'")
    boxes = _first_four("box_area", boxes)
    boxes = widened(boxes) if boxes.is_floating_point() else boxes.long()
    sizes = boxes[..., 2:] - boxes[..., :2] if fmt == "xyxy" else boxes[..., 2:]
    return sizes[..., 0] * sizes[..., 1]


def clip_boxes_to_image(boxes: Tensor, size: tuple[int, int]) -> Tensor:
    """Clamps `[..., 4K]` boxes, or any x and y in turn, to an image of `(height, width)`."""
    boxes = _points("clip_boxes_to_image", boxes)
    height, width = size
    # Widened, since a size need not fit in a narrow dtype.
    inside = widened(boxes).clamp(min=0)
    # Not a stack and a reshape, which ONNX Runtime rewrites into one that fails on no boxes.
    is_x = torch.arange(boxes.shape[-1], device=boxes.device) % 2 == 0
    return torch.where(is_x, inside.clamp(max=width), inside.clamp(max=height)).to(boxes.dtype)


def remove_small_boxes(boxes: Tensor, min_size: float) -> Tensor:
    """The indices of the `[N, 4]` boxes whose sides are both at least `min_size`.

    Further columns are ignored.
    """
    boxes = widened(_first_four("remove_small_boxes", boxes))
    return torch.where((boxes[..., 2:] - boxes[..., :2] >= min_size).all(-1))[0]


def box_convert(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    """Converts between upright formats, or between rotated ones.

    | Format     | Fields                                                           |
    |------------|------------------------------------------------------------------|
    | `xyxy`     | top left and bottom right corners                                |
    | `xywh`     | top left corner, width, height                                   |
    | `cxcywh`   | centre, width, height                                            |
    | `xywhr`    | `xywh`, then degrees counter-clockwise about that corner         |
    | `cxcywhr`  | `cxcywh`, then degrees counter-clockwise about the centre        |
    | `xyxyxyxy` | top left, top right, bottom right and bottom left before turning |

    As in torchvision, integer boxes become float32 to or from `cxcywh`, and are rounded in the
    rotated formats.
    """
    fields = _field_count("in_fmt", in_fmt)
    if (fields == 4) != (_field_count("out_fmt", out_fmt) == 4):
        raise NotImplementedError(
            "box_convert: formats must be both upright or both rotated, "
            f"got '{in_fmt}' and '{out_fmt}'"
        )
    if in_fmt == out_fmt:
        return _tensor("box_convert", boxes).clone()
    boxes = _exactly("box_convert", boxes, fields)
    if fields == 4:
        converted = _convert_upright(widened(boxes), in_fmt, out_fmt)
        fractional = not boxes.is_floating_point() and "cxcywh" in [in_fmt, out_fmt]
        return converted.float() if fractional else converted.to(boxes.dtype)
    # Each step is rounded for integer boxes, which is what torchvision's results are.
    if in_fmt != "xywhr":
        boxes = _like(boxes, _to_xywhr(widened(boxes), in_fmt))
    return boxes if out_fmt == "xywhr" else _like(boxes, _from_xywhr(widened(boxes), out_fmt))


def _field_count(name: str, fmt: str) -> int:
    if fmt in ["xyxy", "xywh", "cxcywh"]:
        return 4
    if fmt in ["xywhr", "cxcywhr"]:
        return 5
    if fmt == "xyxyxyxy":
        return 8
    raise ValueError(
        f"box_convert: {name} must be one of 'xyxy', 'xywh', 'cxcywh', 'xywhr', 'cxcywhr', "
        f"'xyxyxyxy', got '{fmt}'"
    )


def _tensor(function: str, boxes: Tensor) -> Tensor:
    if not isinstance(boxes, Tensor):
        raise TypeError(f"{function}: boxes must be a torch.Tensor: pass a tensor")
    return boxes


def _columns(function: str, boxes: Tensor) -> int:
    return boxes.shape[-1] if _tensor(function, boxes).dim() > 0 else 0


def _wrong_shape(function: str, boxes: Tensor, columns: str) -> str:
    return f"{function}: boxes must have shape [..., {columns}], got {list(boxes.shape)}"


# These three are scripted in a trace, so that it goes on checking.
@script_if_tracing
def _first_four(function: str, boxes: Tensor) -> Tensor:
    if _columns(function, boxes) < 4:
        raise ValueError(_wrong_shape(function, boxes, "4 or more"))
    return boxes.narrow(-1, 0, 4)


@script_if_tracing
def _points(function: str, boxes: Tensor) -> Tensor:
    if _columns(function, boxes) % 2 != 0 or boxes.dim() == 0:
        raise ValueError(_wrong_shape(function, boxes, "4K"))
    return boxes


@script_if_tracing
def _exactly(function: str, boxes: Tensor, count: int) -> Tensor:
    if _columns(function, boxes) != count:
        raise ValueError(_wrong_shape(function, boxes, str(count)))
    return boxes


def _like(boxes: Tensor, converted: Tensor) -> Tensor:
    return (converted if boxes.is_floating_point() else converted.round()).to(boxes.dtype)


def _convert_upright(boxes: Tensor, in_fmt: str, out_fmt: str) -> Tensor:
    low, high = boxes[..., :2], boxes[..., 2:]
    if in_fmt == "xywh":
        high = low + high
    elif in_fmt == "cxcywh":
        low, high = low - high / 2, low + high / 2
    if out_fmt == "xyxy":
        return torch.cat([low, high], dim=-1)
    return torch.cat([low if out_fmt == "xywh" else (low + high) / 2, high - low], dim=-1)


def _sides(boxes: Tensor) -> tuple[Tensor, Tensor]:
    """The vectors along the width and the height of `xywhr` or `cxcywhr` boxes."""
    angle = boxes[..., 4:] * math.pi / 180
    cos, sin = angle.cos(), angle.sin()
    return boxes[..., 2:3] * torch.cat([cos, -sin], -1), boxes[..., 3:4] * torch.cat([sin, cos], -1)


def _to_xywhr(boxes: Tensor, fmt: str) -> Tensor:
    point = boxes[..., :2]
    if fmt == "cxcywhr":
        across, down = _sides(boxes)
        return torch.cat([point - across / 2 - down / 2, boxes[..., 2:]], dim=-1)
    sides = (boxes[..., 2:6] - boxes[..., :4]).unflatten(-1, [2, 2])
    angle = torch.atan2(boxes[..., 1:2] - boxes[..., 3:4], sides[..., 0, :1]) * 180 / math.pi
    return torch.cat([point, sides.square().sum(-1).sqrt(), angle], dim=-1)


def _from_xywhr(boxes: Tensor, fmt: str) -> Tensor:
    corner = boxes[..., :2]
    across, down = _sides(boxes)
    if fmt == "cxcywhr":
        return torch.cat([corner + across / 2 + down / 2, boxes[..., 2:]], dim=-1)
    return torch.cat([corner, corner + across, corner + across + down, corner + down], dim=-1)
