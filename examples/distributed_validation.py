"""Two torch.distributed ranks share out a validation set and gather the detections.

`Detections` has a fixed shape, so the ranks exchange plain tensors. The head outputs are synthetic.
"""

import os
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist

import torchops

RANKS, IMAGES = 2, 16


def detect(images: range) -> torchops.Detections:
    boxes, scores = [], []
    for image in images:
        generator = torch.Generator().manual_seed(image)
        corners, sizes = torch.rand(2, 2000, 2, generator=generator)
        boxes.append(torch.cat([corners * 500, corners * 500 + sizes * 100], dim=1))
        scores.append(torch.rand(2000, 20, generator=generator))
    return torchops.multiclass_nms(torch.stack(boxes), torch.stack(scores), 0.5, 0.998, 100)


def validate(rank: int, meeting_place: str) -> None:
    dist.init_process_group("gloo", init_method=meeting_place, rank=rank, world_size=RANKS)
    share = IMAGES // RANKS
    gathered = []
    for own in detect(range(rank * share, (rank + 1) * share)):
        parts = [torch.empty_like(own) for _ in range(RANKS)]
        dist.all_gather(parts, own)
        gathered.append(torch.cat(parts))
    detections = torchops.Detections(*gathered)
    if rank == 0:
        same = all(map(torch.equal, detections, detect(range(IMAGES))))
        print(f"{int(detections.counts.sum())} detections in {IMAGES} images from {RANKS} ranks")
        print(f"The same as from one process: {same}")
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(validate, (Path(folder, "ranks").as_uri(),), nprocs=RANKS)
