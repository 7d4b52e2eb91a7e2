import math

import torch

CLIP = math.log(1000 / 16)


def decode(boxes, deltas, weights=(1, 1, 1, 1), clip=CLIP, offset=0):
    steps = deltas.unflatten(-1, (deltas.shape[-1] // 4, 4)) / deltas.new_tensor(weights)
    size = boxes[:, None, 2:] - boxes[:, None, :2] + offset
    centre = steps[..., :2] * size + (boxes[:, None, :2] + size / 2)
    reach = steps[..., 2:].clamp(max=clip).exp() * size / 2
    return torch.cat([centre - reach, centre + reach], -1).flatten(-2)


def clip(boxes, size):
    limits = torch.as_tensor(size).flip(0).repeat(boxes.shape[-1] // 2)
    return boxes.minimum(limits.to(boxes.dtype)).clamp(min=0)


def bbox_transform(
    boxes,
    deltas,
    image_size,
    scale=1.0,
    apply_scale=False,
    weights=(1, 1, 1, 1),
    correct_transform_coords=False,
    bbox_xform_clip=CLIP,
):
    out = decode(boxes / scale, deltas, weights, bbox_xform_clip, offset=1)
    if correct_transform_coords:
        out = out - out.new_tensor([0, 0, 1, 1]).repeat(out.shape[-1] // 4)
    out = clip(out, [math.floor(length / scale + 0.5) - 1 for length in image_size])
    return out * scale if apply_scale else out
