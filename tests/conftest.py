"""Tests that take the `device` fixture check kernels, and run once for each kind of kernel."""

import pytest
import torch


def pytest_addoption(parser):
    parser.addoption(
        "--kernels", action="store_true", help="run only the tests that take the device fixture"
    )
    parser.addoption(
        "--require-cuda", action="store_true", help="fail GPU tests where they would be skipped"
    )
    parser.addoption("--recordings", help="a folder of .npz detector outputs to test on as well")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--kernels"):
        items[:] = [item for item in items if "device" in item.fixturenames]


@pytest.fixture
def cuda(request):
    built = torch.ops.detops.nms.default.has_kernel_for_dispatch_key(torch.DispatchKey.CUDA)
    if not (built and torch.cuda.is_available()):
        stop = pytest.fail if request.config.getoption("--require-cuda") else pytest.skip
        stop("needs a GPU and a CUDA build")
    return "cuda"


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    return request.getfixturevalue("cuda") if request.param == "cuda" else "cpu"


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
