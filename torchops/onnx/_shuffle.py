"""The pixel shuffles as a transpose, which unlike DepthToSpace takes every dtype and rank."""

from torchops.onnx._graph import Value


def pixel_shuffle(input: Value, upscale_factor: int) -> Value:
    factor = upscale_factor
    channels, height, width = input.size(-3) // factor**2, input.size(-2), input.size(-1)
    leading = input.shape().first(-3)
    split = input.reshape(leading, channels, factor, factor, height, width)
    moved = _with_last_four(split, len(input.sizes) + 2, [2, 0, 3, 1])
    return moved.reshape(leading, channels, height * factor, width * factor)


def pixel_unshuffle(input: Value, downscale_factor: int) -> Value:
    factor = downscale_factor
    rows, columns = input.size(-2) // factor, input.size(-1) // factor
    split = input.reshape(input.shape().first(-2), rows, factor, columns, factor)
    moved = _with_last_four(split, len(input.sizes) + 2, [1, 3, 0, 2])
    return moved.reshape(input.shape().first(-3), input.size(-3) * factor**2, rows, columns)


def _with_last_four(value: Value, rank: int, order: list[int]) -> Value:
    return value.apply("Transpose", perm=[*range(rank - 4), *(rank - 4 + axis for axis in order)])
