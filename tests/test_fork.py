"""The ops use torch's threads, and so can a forked worker after its parent has."""

import re

from tests.support.workspace import ROOT, python

# Unlike a DataLoader's, a Pool's workers keep the parent's number of threads.
IN_A_POOL = """
import multiprocessing, torch, torchops
from tests.support.calls import assert_identical
from tests.support.samples import op_samples

samples = op_samples(9000)  # Enough for every op to start threads.
boxes, scores, idxs, threshold = samples["batched_nms"]
calls = [*samples.items(), ("batched_nms", (boxes[:2048], scores[:2048], idxs[:2048], threshold))]
calls.append(("nms", (boxes.half(), scores, threshold)))  # ATen's threads convert these.

def run_all():
    return [getattr(torch.ops.detops, name)(*arguments) for name, arguments in calls]

def check():
    assert_identical(run_all(), expected)
    return torch.get_num_threads()

torch.set_num_threads(2)
expected = run_all()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print("threads:", pool.apply_async(check).get(timeout=120), check())
"""


def test_every_op_finishes_in_a_forked_pool():
    assert "threads: 2 2" in python("-c", IN_A_POOL)


def test_no_source_has_openmp_threads_of_its_own():
    # at::parallel_for would compile, and be serial. cpu/parallel.h has the loop to use.
    loops = re.compile(r"at::parallel_(for|reduce)\(|pragma omp parallel")
    sources = [*ROOT.glob("csrc/**/*.cpp"), *ROOT.glob("csrc/**/*.h")]
    assert sources and [path for path in sources if loops.search(path.read_text())] == []


SHARE_OF_WORKERS = """
import time, torch, torchops

torch.set_num_threads(2)
boxes = torch.rand(2000, 4)
process, caller = time.process_time(), time.thread_time()
for _ in range(10):
    torchops.box_iou(boxes, boxes)
print(1 - (time.thread_time() - caller) / (time.process_time() - process))
"""


def test_torchs_threads_take_a_share_of_the_work():
    assert float(python("-c", SHARE_OF_WORKERS, OMP_WAIT_POLICY="passive").split()[-1]) > 0.1
