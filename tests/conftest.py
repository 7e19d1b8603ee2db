import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from holonom.cli import main

os.environ["HOLONOM_DEBUG"] = "1"  # a fault of ours must fail a test, and not pass for a message
gc.set_threshold(50_000)  # tracing makes many objects and little garbage

if os.environ.get("HOLONOM_BOUNDS"):
    import bounds

    bounds.install()

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def cli(capsys):
    """Run the command line in this process. Gives (status, stdout, stderr)."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return (ended.value.code or 0, *capsys.readouterr())

    return run
