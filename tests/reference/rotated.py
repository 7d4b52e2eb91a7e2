import numpy as np
import shapely


def polygons(boxes):
    """shapely polygons for `cxcywhr` boxes, relative to the first centre."""
    cx, cy, width, height, degrees = boxes.double().numpy().T
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    x, y = np.outer([-1, 1, 1, -1], width / 2), np.outer([-1, -1, 1, 1], height / 2)
    corners = [cx - cx[:1] + x * cos + y * sin, cy - cy[:1] - x * sin + y * cos]
    return shapely.polygons(np.stack(corners).transpose(2, 1, 0))


def overlaps(a, b, metric="iou"):
    # On a grid, GEOS's overlay is robust where edges nearly coincide.
    shared = shapely.area(shapely.intersection(a, b, grid_size=2.0**-36))
    own, other = shapely.area(a), shapely.area(b)
    return shared / (np.minimum(own, other) if metric == "ios" else own + other - shared)
