import pytest

from uncertain_age.errors import UsageError
from uncertain_age.training.device import Device


@pytest.mark.parametrize("name", ["gpu", "cuda:1", "CPU"])
def test_an_unknown_device_is_not_taken_for_auto(name):
    with pytest.raises(UsageError, match="auto, cpu or cuda"):
        Device.choose(name)
