"""The peer of a step: PyTorch's paths, without those that are clearly not the fastest."""

import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from step_job import Job
from timing import Sampler, SpoiledProcessError, Timing, median_timing, time_call

Step = Callable[[], object]

TRIAL_SECONDS = 0.05
# A path is dropped once it takes this many times the fastest one's time. A first step allocates.
SLOWEST_FIRST_STEP = 2.5
SLOWEST = 1.15


class Peer:
    settle_seconds = 0.025  # Longer than KMP_BLOCKTIME.

    def __init__(self, device: str, threads: str) -> None:
        torch.set_num_threads(int(threads))
        torch.set_grad_enabled(False)
        torch.sparse.check_sparse_tensor_invariants.disable()
        torch.manual_seed(0)
        if device == "cuda" and not torch.cuda.is_available():
            raise RuntimeError(f"PyTorch {torch.__version__} sees no CUDA device")
        cuda, cpu = f"CUDA {torch.version.cuda}", torch.backends.cpu.get_cpu_capability()
        self.about = f"PyTorch {torch.__version__} ({cuda if device == 'cuda' else cpu})"
        self._device = device
        self._burst = 1

    def prepare(
        self, burst: int, compiled: bool, restarted: bool = False, **case: Any
    ) -> dict[str, Sampler]:
        """Readies a case's eager paths and its graph, or else its compiled path."""
        job = Job(self._device, **case)
        self._burst = burst
        if compiled:
            return {"compile": self._sampler(job, self._compile(job))}
        eager = self._fastest_eager_paths(job)
        samplers = {job.label(path): self._sampler(job, step) for path, step in eager.items()}
        # Sparse steps wait for the device, and a restart means that this capture has failed.
        if self._device == "cuda" and not job.sparse and not restarted:
            best = next(iter(eager))
            try:
                samplers["graph"] = self._sampler(job, self._capture(job, best))
            except RuntimeError as error:
                # After a failed capture PyTorch never frees its cache again.
                reason = f"PyTorch cannot capture its {best} path: {error}"
                raise SpoiledProcessError(reason) from error
        return samplers

    def _fastest_eager_paths(self, job: Job) -> dict[str, Step]:
        """Gives each path a short trial. The fastest comes first."""
        if job.paths() == ["loop"]:
            return {"loop": job.started("loop")}
        steps: dict[str, Step] = {}
        millis: dict[str, float] = {}
        quickest_first = float("inf")
        for path in job.paths():
            try:
                began = time.perf_counter()
                step = job.started(path)
                self._wait()
                first = time.perf_counter() - began
                quickest_first = min(quickest_first, first)
                if first < max(TRIAL_SECONDS, SLOWEST_FIRST_STEP * quickest_first):
                    millis[path] = median_timing(self._sampler(job, step), TRIAL_SECONDS)["millis"]
                    steps[path] = step
            except RuntimeError as error:  # Not on this device, or out of memory.
                print(f"PyTorch's {path} path does not run: {error}", file=sys.stderr)
        if not steps:
            raise RuntimeError("no path runs")
        ranked = sorted(millis, key=millis.__getitem__)
        return {path: steps[path] for path in ranked if millis[path] <= SLOWEST * millis[ranked[0]]}

    def _compile(self, job: Job) -> Step:
        step = torch.compile(job.step("foreach" if "foreach" in job.paths() else "loop"))
        for _ in range(3):  # The second step compiles again where the first one made the state.
            job.refill()
            step()
        self._wait()
        return step

    def _capture(self, job: Job, path: str) -> Step:
        torch.cuda.empty_cache()
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            step = job.started(path, capturable=True)
            step()
            step()
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            step()

        # The graph does not own the optimizer's counters, so this keeps them alive.
        def replay(_captured: Step = step) -> None:
            graph.replay()

        return replay

    def _wait(self) -> None:
        if self._device == "cuda":
            torch.cuda.synchronize()

    def _sampler(self, job: Job, step: Step) -> Sampler:
        def sample() -> Timing:
            job.refill()
            return self._sample_cuda(step) if self._device == "cuda" else time_call(step)

        return sample

    def _sample_cuda(self, step: Step) -> Timing:
        first, last = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self._wait()
        began = time.perf_counter()
        first.record()
        for _ in range(self._burst):
            step()
        queued = time.perf_counter()
        last.record()
        last.synchronize()
        ended = time.perf_counter()
        return {
            "millis": 1e3 * (ended - began) / self._burst,
            "eventMillis": first.elapsed_time(last) / self._burst,
            "hostMillis": 1e3 * (queued - began) / self._burst,
        }
