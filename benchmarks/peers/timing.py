"""The peers' half of the timing loop. It takes samples as Timer.java does."""

import statistics
import time
from collections.abc import Callable

Timing = dict[str, float]
Sampler = Callable[[], Timing]


class SpoiledProcessError(Exception):
    """A case has left the process in a state that would distort later timings."""


def median_timing(sample: Sampler, seconds: float) -> Timing:
    """Returns the median of the samples that fit in this time, or one sample."""
    samples: list[Timing] = []
    deadline = time.perf_counter() + seconds
    while not samples or time.perf_counter() < deadline:
        samples.append(sample())
    return {key: statistics.median(each[key] for each in samples) for key in samples[0]}


def time_call(call: Callable[[], object]) -> Timing:
    """Times one call by the wall clock, without the freeing of its result."""
    began = time.perf_counter()
    _result = call()
    return {"millis": 1e3 * (time.perf_counter() - began)}
