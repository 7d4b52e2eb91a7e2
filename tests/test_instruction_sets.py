import pytest
import torch

import torchops  # noqa: F401
from tests.support.workspace import python

# ATen's names and ours, narrowest first.
X86 = {"default": "baseline", "avx2": "AVX2", "avx512": "AVX-512"}
ACTIVE = torch.ops.detops._instruction_set()
NARROWER = list(X86)[: list(X86.values()).index(ACTIVE)] if ACTIVE in X86.values() else []


def test_the_widest_is_chosen():
    expected = X86.get(torch.backends.cpu.get_cpu_capability().lower())
    assert expected == ACTIVE or (expected in (None, "default") and ACTIVE in ("baseline", "NEON"))


@pytest.mark.parametrize("capability", NARROWER)
def test_kernels_on_each_narrower_set(capability):
    assert X86[capability] in python("-m", "torchops", ATEN_CPU_CAPABILITY=capability)
    assert " passed" in python("-m", "pytest", "-q", "--kernels", ATEN_CPU_CAPABILITY=capability)
