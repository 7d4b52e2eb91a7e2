"""Seeded scenes of any size in which a box meets few others, so that the work should be linear."""

import math
import random
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Population:
    """Objects of one kind. They spread over more ground as they grow in number."""

    size: float = 20
    # Sizes vary by this factor, and centres by this many sizes for each object that is between.
    size_range: float = 2
    spacing: float = 2
    elongation: float = 1
    degrees: float = 0
    degrees_range: float = 0
    # The share of the spreading that is lengthwise: 0 is a stack, 0.5 a field and 1 a queue.
    lengthwise: float = 0.5
    origin: float = 0
    boxes_per_object: int = 1

    def boxes(self, count: int, upright: bool, generator: torch.Generator) -> Tensor:
        """float64 `cxcywhr`. Upright boxes lie along the nearest axis."""

        def uniform(*shape: int) -> Tensor:
            return torch.rand(*shape, generator=generator, dtype=torch.float64) - 0.5

        objects = -(-count // self.boxes_per_object)
        sides = torch.tensor([self.elongation, 1.0]) * self.size
        per_axis = torch.tensor([objects**self.lengthwise, objects ** (1 - self.lengthwise)])
        # Where they all have one angle, strips lie closer than they are long.
        room = sides if self.degrees_range == 0 or upright else sides[:1]
        x, y = (uniform(objects, 2) * per_axis * room * self.spacing).T
        degrees = 90 * round(self.degrees / 90) if upright else self.degrees
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        centres = torch.stack([x * cos + y * sin, y * cos - x * sin], 1) + self.origin
        sizes = sides * self.size_range ** (uniform(objects, 1) - 0.5)
        angles = degrees + uniform(objects, 1) * (0 if upright else self.degrees_range)
        boxes = torch.cat([centres, sizes, angles], 1).repeat(self.boxes_per_object, 1)[:count]
        if self.boxes_per_object > 1:
            boxes[:, :4] += 0.2 * boxes[:, 3:4] * uniform(count, 4)
        return boxes


@dataclass(frozen=True)
class Scene:
    """Populations of equal number, on top of each other."""

    populations: tuple[Population, ...]
    dtype: torch.dtype = torch.float32

    def draw(self, count: int, rotated: bool = False, seed: int = 0) -> tuple[Tensor, Tensor]:
        """Boxes, `xyxy` or `cxcywhr`, in no order, and their scores."""
        generator = torch.Generator().manual_seed(seed)
        each = -(-count // len(self.populations))
        boxes = torch.cat([kind.boxes(each, not rotated, generator) for kind in self.populations])
        boxes = boxes[torch.randperm(len(boxes), generator=generator)[:count]]
        if not rotated:
            centres, sizes, angles = boxes.split(2, 1)
            sizes = sizes.where(angles % 180 == 0, sizes.flip(1))
            boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], 1)
        return boxes.to(self.dtype), 0.05 + 0.95 * torch.rand(count, generator=generator)


_PIXELS = Population(boxes_per_object=3)
NAMED = {
    "timestamps": Scene((Population(100, lengthwise=1, origin=1.7e12),), torch.int64),
    "normalised among pixels": Scene((Population(1e-3), _PIXELS, _PIXELS, _PIXELS)),
    "specks among boxes": Scene((Population(0.05, spacing=800), Population(), Population(2000))),
    "stacked strips": Scene((Population(2, elongation=500, degrees=45, lengthwise=0),)),
    "two harbours": Scene(tuple(Population(4, elongation=50, degrees=a) for a in (30, 75))),
}
# Here every box touches every other, but at a threshold near 1 it matches few.
NESTED = Scene((Population(10_000, size_range=10_000, spacing=0),))


def random_scene(seed: int) -> Scene:
    draw = random.Random(seed)
    dtype = draw.choice([torch.float32, torch.float32, torch.float64])
    origins = [0, 0, 1e3] if dtype == torch.float32 else [0, 1e6, 1e12]

    def population() -> Population:
        size = 10 ** draw.uniform(-2, 3)
        return Population(
            size=size,
            size_range=draw.choice([1, 2, 30, 1e4]),
            spacing=draw.choice([1, 2, 10, 300]),
            elongation=draw.choice([1, 1, 3, 30, 1000]),
            degrees=draw.uniform(0, 180),
            degrees_range=draw.choice([0, 0, 10, 180]),
            lengthwise=draw.choice([0, 0.3, 0.5, 0.5, 1]),
            origin=draw.choice(origins) * size,
            boxes_per_object=draw.choice([1, 1, 4, 20]),
        )

    return Scene(tuple(population() for _ in range(draw.randint(1, 4))), dtype)
