"""Tests that take the `device` fixture check kernels, and run once for each kind of kernel.

`cuda` is a real GPU, `emulated` the emulator, and `gpu` whichever of the two the run is for.
"""

import pytest
import torch

from tests.support import emulator, torchscript


def pytest_addoption(parser):
    parser.addoption(
        "--kernels", action="store_true", help="run only the tests that take a device fixture"
    )
    parser.addoption("--gpu", action="store_true", help="run only the tests that use a GPU")
    parser.addoption(
        "--require-cuda", action="store_true", help="fail GPU tests where they would be skipped"
    )
    parser.addoption(
        "--emulate-cuda",
        action="store_true",
        help="run only the tests of the emulated CUDA kernels",
    )
    parser.addoption("--recordings", help="a folder of .npz detector outputs to test on as well")


def pytest_collection_modifyitems(config, items):
    # The emulator changes its process for good.
    emulating = config.getoption("--emulate-cuda")
    items[:] = [item for item in items if uses(item, "emulated") == emulating]
    if config.getoption("--kernels"):
        items[:] = [item for item in items if emulating or "device" in item.fixturenames]
    if config.getoption("--gpu"):
        items[:] = [item for item in items if uses(item, "cuda")]


def pytest_runtest_setup(item):
    if item.get_closest_marker("torchscript") and not torchscript.AVAILABLE:
        pytest.skip("this torch has no TorchScript")


def uses(item, kind):
    params = item.callspec.params if hasattr(item, "callspec") else {}
    return kind in item.fixturenames or kind in (params.get("device"), params.get("gpu"))


def pytest_generate_tests(metafunc):
    emulating = metafunc.config.getoption("--emulate-cuda")
    for name, kinds in {"device": ["cpu", "cuda"], "gpu": ["cuda"]}.items():
        if name in metafunc.fixturenames:
            metafunc.parametrize(name, ["emulated"] if emulating else kinds, indirect=True)


@pytest.fixture
def cuda(request):
    built = torch.ops.detops.nms.default.has_kernel_for_dispatch_key(torch.DispatchKey.CUDA)
    if not (built and torch.cuda.is_available()):
        stop = pytest.fail if request.config.getoption("--require-cuda") else pytest.skip
        stop("needs a GPU and a CUDA build")
    return "cuda"


@pytest.fixture
def emulated(request):
    if request.node.get_closest_marker("large"):
        pytest.skip("too slow to emulate")
    with emulator.emulating():
        yield emulator.DEVICE


@pytest.fixture
def gpu(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def device(request):
    return "cpu" if request.param == "cpu" else request.getfixturevalue(request.param)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
