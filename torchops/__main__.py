"""`python -m torchops` prints what a bug report needs."""

import platform

import torch

import torchops
from torchops import _library

_BACK_ENDS = {"CPU": "CPU", "CUDA": "CUDA", "PrivateUse1": "Ascend (nms_v4)"}


def report() -> str:
    has_kernel = torch.ops.detops.nms_v4.default.has_kernel_for_dispatch_key
    back_ends = [
        name for key, name in _BACK_ENDS.items() if has_kernel(getattr(torch.DispatchKey, key))
    ]
    facts = {
        "torchops": torchops.__version__,
        "torch": torch.__version__,
        "Python": f"{platform.python_version()} on {platform.system()} {platform.machine()}",
        "instruction set": torch.ops.detops._instruction_set(),
        "threads": torch.get_num_threads(),
        "back ends": ", ".join(back_ends),
        "library": torchops.library_path(),
    }
    if reason := _library.chosen_library().why_no_cuda:
        facts["no CUDA, since"] = reason
    return "\n".join(f"{name + ':':<17}{value}" for name, value in facts.items())


if __name__ == "__main__":
    print(report())
