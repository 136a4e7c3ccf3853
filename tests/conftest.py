import pytest
from hypothesis import HealthCheck, settings

import minigrad as mg

# Seeded, so that a failure repeats; no deadline, so that a slow machine is no failure.
settings.register_profile(
    "minigrad",
    derandomize=True,
    deadline=None,
    max_examples=50,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("minigrad")


@pytest.fixture(autouse=True)
def fresh_global_state():
    mg.manual_seed(0)
    yield
    mg.set_default_dtype(mg.float64)
