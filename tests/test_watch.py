"""The live view's watch for a jam, on frames of known lengths."""

from mechanisms import rod_pendulum

import holonom as hn
from holonom.view.watch import Watch


def test_a_second_of_work_with_no_progress_is_told_as_a_jam():
    watch = Watch(hn.Simulator(rod_pendulum()), natural_speed=1.0)
    for _ in range(50):
        watch.record(spent=0.03, gained=0.03)
    assert watch.trouble() is None
    for _ in range(50):
        watch.record(spent=0.03, gained=1e-6)
    assert "all but stands still" in watch.trouble()
