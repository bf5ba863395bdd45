"""The peer of a load: safetensors' own reader on the same file, and a copy into tensors."""

import safetensors
from safetensors.torch import load_file
from timing import Sampler, time_call


class Peer:
    about = f"safetensors {safetensors.__version__}"
    settle_seconds = 0.0

    def prepare(self, file: str) -> dict[str, Sampler]:
        tensors = {name: values.clone() for name, values in load_file(file).items()}

        def load() -> None:
            # load_file only maps the file. This reads it, as load_state_dict would.
            for name, values in load_file(file).items():
                tensors[name].copy_(values)

        return {"load_file + copy": lambda: time_call(load)}
