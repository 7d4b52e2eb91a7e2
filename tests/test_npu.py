from tests.support.workspace import python


def test_on_a_device_that_claims_private_use_1():
    assert " passed" in python("-m", "pytest", "-q", "tests/support/npu/checks.py")
