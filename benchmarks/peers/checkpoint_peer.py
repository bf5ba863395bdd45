"""The peer of a load: safetensors' own reader on the same file."""

import safetensors
from safetensors.torch import load_file
from timing import Sampler, time_call


class Peer:
    about = f"safetensors {safetensors.__version__}"
    settle_seconds = 0.0

    def prepare(self, file: str) -> dict[str, Sampler]:
        load_file(file)
        return {"load_file": lambda: time_call(lambda: load_file(file))}
