"""What pytest does differently on the double."""

import pytest

from gpu_double import driver


def pytest_collection_modifyitems(config, items):
    impossible = [item for item in items if item.get_closest_marker("needs_hardware")]
    config.hook.pytest_deselected(items=impossible)
    items[:] = [item for item in items if item not in impossible]


@pytest.fixture(autouse=True)
def no_violations():
    yield
    assert driver.take_violations() == []
