"""Tests that take the `device` fixture check kernels, and run once for each kind of kernel."""

import pytest
import torch

from tests.support.emulator import emulating


def pytest_addoption(parser):
    parser.addoption(
        "--kernels", action="store_true", help="run only the tests that take the device fixture"
    )
    parser.addoption("--gpu", action="store_true", help="run only the tests that use a GPU")
    parser.addoption(
        "--require-cuda", action="store_true", help="fail GPU tests where they would be skipped"
    )
    parser.addoption(
        "--emulate-cuda",
        action="store_true",
        help="give the device fixture the CUDA kernels, emulated on CPU tensors",
    )
    parser.addoption("--recordings", help="a folder of .npz detector outputs to test on as well")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--kernels"):
        items[:] = [item for item in items if "device" in item.fixturenames]
    if config.getoption("--gpu"):
        items[:] = [item for item in items if uses_gpu(item)]


def uses_gpu(item):
    params = item.callspec.params if hasattr(item, "callspec") else {}
    return "cuda" in item.fixturenames or "cuda" in (params.get("device"), params.get("check"))


@pytest.fixture
def cuda(request):
    built = torch.ops.detops.nms.default.has_kernel_for_dispatch_key(torch.DispatchKey.CUDA)
    if not (built and torch.cuda.is_available()):
        stop = pytest.fail if request.config.getoption("--require-cuda") else pytest.skip
        stop("needs a GPU and a CUDA build")
    return "cuda"


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        kinds = ["emulated"] if metafunc.config.getoption("--emulate-cuda") else ["cpu", "cuda"]
        metafunc.parametrize("device", kinds, indirect=True)


@pytest.fixture
def device(request):
    if request.param != "emulated":
        yield request.getfixturevalue("cuda") if request.param == "cuda" else "cpu"
    elif request.node.get_closest_marker("large"):
        pytest.skip("too slow to emulate")
    else:
        with emulating():
            yield "cpu"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
