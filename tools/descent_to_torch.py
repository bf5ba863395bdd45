"""Loads a Descent checkpoint into a PyTorch model and its torch.optim optimizers.

Copy this file and torch_to_descent.py next to the training script. They need torch, safetensors,
numpy, packaging and google-crc32c. See docs/checkpoints.md.
"""

import json
import math
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import google_crc32c
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn, optim
from torch.optim.swa_utils import AveragedModel
from torch_to_descent import (
    DTYPES,
    MODEL_BUFFER,
    Weights,
    buffers_by_name,
    by_name,
    check_average,
    rule_of,
    state_shape,
    trained_parameters,
)

CHECKSUM_BYTES = 1 << 18
COMPACT_BLOCK = 32
MANIFEST = re.compile(
    r"descent-shards 1\s+workers ([1-9][0-9]{0,3})\s+id ([0-9a-f]{16})\s*(?:batches( [0-9]+)+\s*)?"
)
MASTER_BUFFERS = {"residual", "correction", "master"}
AVERAGE_BUFFERS = {"average", "iterateAverage", "iterateOffset"}
# Those whose size is not the weight's, and which are never split between shards.
WHOLE_BUFFERS = {"rateHistory", "rowVariance", "columnVariance", "rowCache"}


@dataclass(frozen=True)
class Progress:
    """What a checkpoint holds besides tensors."""

    steps: int  # Those applied, which is the position in the schedule.
    attempted_steps: int  # With the skipped ones: the number of batches done.
    loss_scale: float | None
    metadata: dict[str, str]
    missing: list[str]  # Trainable, but not in the file.
    unused: list[str]  # In the file, but not in the model.


@torch.no_grad()
def load(
    path: str | os.PathLike[str],
    model: nn.Module,
    *optimizers: optim.Optimizer,
    average: Weights | None = None,
    masters: Weights | None = None,
    strict: bool = True,
) -> Progress:
    """Loads a file or a sharded folder. If it raises ValueError, nothing has changed.

    average: takes the averaged weights. Pass the model itself to evaluate with them
    masters: the fp32 copies of a 16-bit model's weights, which the optimizers train
    strict: whether to refuse a parameter that only one side has, unless it is frozen
    """
    weights, precise, averages = by_name(model), by_name(masters), by_name(average)
    check_average(averages, weights)
    try:
        fields, saved, saved_buffers = _read(Path(path))
        buffers = _match_buffers(saved_buffers, buffers_by_name(model), strict)
        unused = [name for name in saved if name not in weights]
        used = {weights[name]: entry for name, entry in saved.items() if name in weights}
        missing = []
        states: dict[Tensor, dict[str, Any]] = {}
        for weight, entry in used.items():
            entry.check_fit(weight)
        for name, trained, optimizer, group in trained_parameters(optimizers, weights, precise):
            if weights[name] in used:
                states[trained] = _torch_state(used[weights[name]], optimizer, group)
            elif weights[name].requires_grad:
                missing.append(name)
        if not optimizers:
            missing = [name for name, w in weights.items() if w.requires_grad and w not in used]
        if strict and (unused or missing):
            side, name = ("the model", unused[0]) if unused else ("it", missing[0])
            raise ValueError(f"{side} has no parameter '{name}'; strict=False loads the others")
    except (ValueError, SafetensorError) as cause:
        raise ValueError(f"Cannot load {path}: {cause}") from None

    settings = json.loads(fields.get("descent.settings", "{}"))
    changed = settings.get("changed", {})
    if optimizers:
        _warn_of_losses(changed, used, states, averages)
    for name, weight in weights.items():
        if weight in used:
            entry = used[weight]
            master = entry.master()
            weight.copy_(entry.buffers["weight"] if weight.dtype == entry.dtype else master)
            if name in precise:
                precise[name].copy_(master)
            if name in averages:
                averages[name].copy_(entry.average(settings.get("built", {}) | changed))
    for buffer, values in buffers:
        buffer.copy_(values)
    for optimizer in optimizers:
        _replace_state(optimizer, states)
    if averages and not any(AVERAGE_BUFFERS & entry.buffers.keys() for entry in used.values()):
        warnings.warn("The checkpoint holds no average, so average gets its weights", stacklevel=3)
    progress = json.loads(fields["descent.progress"])
    if isinstance(average, AveragedModel):
        average.n_averaged.fill_(progress["steps"])
    return Progress(
        progress["steps"],
        progress["steps"] + progress.get("skippedSteps", 0),
        progress.get("lossScale"),
        {key.removeprefix("user."): text for key, text in fields.items() if key[:5] == "user."},
        missing,
        unused,
    )


@dataclass
class _Saved:
    """One whole parameter. Its state is decoded to fp32, and its other buffers are as stored."""

    name: str
    record: dict[str, Any]  # Its entry in descent.parameters.
    buffers: dict[str, Tensor]

    @property
    def dtype(self) -> torch.dtype:
        return next(dtype for dtype, name in DTYPES.items() if name == self.record["dtype"])

    def check_fit(self, weight: Tensor) -> None:
        """After saveState, this also takes the model's weight in place of the absent one."""
        if self.record["shape"] != list(weight.shape):
            raise ValueError(
                f"parameter '{self.name}' has the shape {self.record['shape']} in the file, "
                f"but {list(weight.shape)} in the model"
            )
        if "weightChecksum" in self.record:
            own = weight.detach().to("cpu", self.dtype, copy=True)
            data = own.reshape(-1).view(torch.uint8).numpy().tobytes()
            if google_crc32c.value(data) != self.record["weightChecksum"]:
                raise ValueError(
                    f"it holds state alone, and parameter '{self.name}' does not have the weights "
                    "that it was saved with; load those first"
                )
            self.buffers["weight"] = own

    def master(self) -> Tensor:
        """Returns the fp32 value that Descent was training."""
        weight = self.buffers["weight"]
        visible = weight.float()
        if "master" in self.buffers:
            master = self.buffers["master"]
            return master.where(master.half() == weight, visible)
        for name, shift in (("residual", 0), ("correction", 8)):
            if name in self.buffers:
                bits = visible.view(torch.int32) + (self.buffers[name].int() << shift)
                return bits.view(torch.float32).where(visible != 0, visible)
        return visible

    def average(self, settings: Mapping[str, str]) -> Tensor:
        """Returns what swapInAverage would show."""
        if self.record["steps"] == 0:
            return self.master()
        for name in ("average", "iterateAverage"):
            if name in self.buffers:
                return self.buffers[name]
        if "iterateOffset" in self.buffers:
            beta1 = float(settings[f"{self.record['group']}.beta1"])
            return self.master() + (1 - 1 / beta1) * self.buffers["iterateOffset"]
        return self.master()


def _match_buffers(
    saved: Mapping[str, Tensor], own: Mapping[str, Tensor], strict: bool
) -> list[tuple[Tensor, Tensor]]:
    """Pairs each of the model's buffers that the file has with its saved values."""
    pairs = []
    for name in own.keys() & saved.keys():
        if own[name].shape == saved[name].shape:
            pairs.append((own[name], saved[name]))
        elif strict:
            raise ValueError(
                f"buffer '{name}' has the shape {list(saved[name].shape)} in the file, "
                f"but {list(own[name].shape)} in the model"
            )
    return pairs


def _torch_state(saved: _Saved, optimizer: optim.Optimizer, group: dict[str, Any]) -> dict:
    """Returns one parameter's state as optimizer.load_state_dict takes it."""
    weight = saved.buffers["weight"]
    rule, keys = rule_of(optimizer, group, weight.dim())
    held = saved.buffers.keys() - MASTER_BUFFERS - {"weight", "average", "rateHistory"}
    if rule != saved.record["rule"] or held != keys.keys():
        raise ValueError(
            f"parameter '{saved.name}' has the rule '{saved.record['rule']}' with the state "
            f"{sorted(held)} in the file, but '{rule}' with {sorted(keys)} in the optimizer"
        )
    steps = saved.record["steps"]
    if steps == 0 and rule != "adagrad":  # Only Adagrad has state before its first step.
        return {}
    state: dict[str, Any] = {
        theirs: saved.buffers[ours].view(state_shape(ours, weight)) for ours, theirs in keys.items()
    }
    if "mean" in keys:
        state["square_avg"] = state["square_avg"] + state["grad_avg"].square()
    if rule == "nadam":
        fade = 0.96 ** group["momentum_decay"]
        terms = range(1, min(steps, 200) + 1)  # Later ones cannot be told from zero beside 1.
        state["mu_product"] = math.prod(group["betas"][0] * (1 - fade**t / 2) for t in terms)
    if rule == "asgd":
        rate, _, known = saved.buffers["rateHistory"].tolist()
        rate = rate if known else float(group["lr"])
        state["eta"] = rate / (1 + group["lambd"] * rate * steps) ** group["alpha"]
        state["mu"] = 1 / max(1, steps - group["t0"])
    if rule == "rprop":  # A step size of 0 is one that has not started yet.
        state["step_size"] = state["step_size"].where(state["step_size"] != 0, group["lr"])
    if isinstance(optimizer, optim.SparseAdam):
        state["step"] = steps
    elif rule not in ("sgd", "momentum", "nesterov", "muon"):
        state["step"] = torch.tensor(float(steps), device="cpu")
    return state


def _replace_state(optimizer: optim.Optimizer, states: Mapping[Tensor, dict[str, Any]]) -> None:
    """load_state_dict gives each value the device and type that this optimizer expects."""
    packed = optimizer.state_dict()
    for group, numbered in zip(optimizer.param_groups, packed["param_groups"], strict=True):
        for trained, number in zip(group["params"], numbered["params"], strict=True):
            if states.get(trained):
                packed["state"][number] = {
                    key: value if key == "step" else _like(value, trained)
                    for key, value in states[trained].items()
                }
            elif trained in states:
                packed["state"].pop(number, None)
    optimizer.load_state_dict(packed)


def _like(value: Any, weight: Tensor) -> Any:
    """Fused optimizers need state with the weight's strides, such as those of channels_last."""
    if isinstance(value, Tensor) and value.shape == weight.shape:
        return torch.empty_like(weight).copy_(value)
    return value


def _warn_of_losses(
    changed: Mapping[str, str],
    used: Mapping[Tensor, _Saved],
    states: Mapping[Tensor, Any],
    averages: Mapping[str, Tensor],
) -> None:
    """Names what would make the continued run differ from the saved one."""
    notes = []
    if not averages and any("average" in entry.buffers for entry in used.values()):
        notes.append("holds averaged weights, which are left behind; pass average")
    if any(
        weight in states and weight.element_size() == 2 and MASTER_BUFFERS & entry.buffers.keys()
        for weight, entry in used.items()
    ):
        notes.append("holds fp32 masters, which are left behind; pass masters or an fp32 model")
    if of_rules := {key: value for key, value in changed.items() if key[0].isdigit()}:
        notes.append(f"is from a run that changed {of_rules}; the optimizers keep their settings")
    for note in notes:
        warnings.warn(f"The checkpoint {note}", stacklevel=4)


class _Contents(NamedTuple):
    fields: dict[str, str]
    parameters: dict[str, _Saved]
    buffers: dict[str, Tensor]  # The model's. Of a sharded folder, worker 0's.


def _read(path: Path) -> _Contents:
    """Starts again if a save to a sharded folder removes the files before they are read."""
    while True:
        files = _files(path)
        try:
            return _read_files(files)
        except FileNotFoundError:
            if files == _files(path):
                raise


def _read_files(files: list[Path]) -> _Contents:
    """A parameter's pieces may lie in several shards."""
    fields: dict[str, str] = {}
    pieces = defaultdict(list)
    buffers: dict[str, Tensor] = {}
    for file in files:
        own_fields, tensors, own_buffers = _read_file(file)
        if not fields:
            fields, buffers = own_fields, own_buffers
        if own_fields["descent.progress"] != fields["descent.progress"]:
            raise ValueError("its shards were not saved at the same step")
        for name, record in json.loads(own_fields["descent.parameters"]).items():
            decoded = _decode(tensors.pop(name, {}), own_fields["descent.version"])
            pieces[name].append(_Saved(name, record, decoded))
    return _Contents(fields, {name: _join(pieces.pop(name)) for name in [*pieces]}, buffers)


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    manifest = path / "manifest.txt"
    if not manifest.exists():
        raise ValueError("it has no manifest.txt, so no save there was completed")
    match = MANIFEST.fullmatch(manifest.read_text("utf-8-sig"))
    if not match:
        raise ValueError("its manifest.txt is damaged, or is from a newer Descent")
    workers = int(match[1])
    return [path / f"shard-{i:05}-of-{workers:05}-{match[2]}.safetensors" for i in range(workers)]


def _read_file(
    path: Path,
) -> tuple[dict[str, str], dict[str, dict[str, Tensor]], dict[str, Tensor]]:
    """Returns the metadata, the tensors by parameter and then by kind, and the model's buffers."""
    buffers = {}
    tensors: dict[str, dict[str, Tensor]] = defaultdict(dict)
    with safe_open(path, "pt") as file:
        fields = file.metadata() or {}
        version = fields.get("descent.version")
        if version is None:
            raise ValueError("it is a safetensors file, but not a Descent checkpoint")
        if version not in ("1", "2", "3"):
            raise ValueError(f"it has format version {version}; use a newer descent_to_torch.py")
        if fields.get("descent.checksums") != "none":
            _verify(path, file.get_tensor("checksums"))
        for key in file.keys():
            buffer, slash, name = key.partition("/")
            if buffer == MODEL_BUFFER:
                buffers[name] = file.get_tensor(key)
            elif slash:
                tensors[name][buffer] = file.get_tensor(key)
    return fields, tensors, buffers


def _verify(path: Path, checksums: Tensor) -> None:
    """The first checksum is the header's. Each other one covers a block of the data."""
    data_end = path.stat().st_size - checksums.numel()
    with path.open("rb") as file:
        size = 8 + int.from_bytes(file.read(8), "little")
        file.seek(0)
        for row in checksums.tolist():
            start = file.tell()
            if google_crc32c.value(file.read(size)) != int.from_bytes(row, "little"):
                raise ValueError(
                    f"{path.name} is corrupted: "
                    f"bytes {start} to {start + size} do not match their checksum"
                )
            size = min(CHECKSUM_BYTES, data_end - file.tell())


def _decode(stored: Mapping[str, Tensor], version: str) -> dict[str, Tensor]:
    """Turns bf16 and compact state into fp32."""
    decoded = {}
    for name, values in stored.items():
        if f"{name}Scale" in stored:
            decoded[name] = _decode_compact(values.flatten(), stored[f"{name}Scale"], version)
        elif not name.endswith("Scale"):
            is_bf16_state = values.dtype == torch.bfloat16 and name != "weight"
            decoded[name] = values.float() if is_bf16_state else values
    return decoded


def _decode_compact(codes: Tensor, block_scales: Tensor, version: str) -> Tensor:
    """See docs/storage.md, and docs/checkpoints.md for version 1."""
    scales = block_scales.flatten().repeat_interleave(COMPACT_BLOCK)[: len(codes)]
    is_signed = codes.dtype == torch.int8
    k = codes.int()
    if version == "1":
        return k * k.abs() * (1 / (127 if is_signed else 255) ** 2) * scales
    shift, base = scales & 31, scales & ~31
    if not is_signed:
        return (base + (k << shift)).view(torch.float32).where(k != 0, 0)
    size = (base + ((k & 127) << shift)).view(torch.float32) - base.view(torch.float32)
    return size.where(k >= 0, -size)


def _join(pieces: list[_Saved]) -> _Saved:
    """Lays the flat ranges that the workers held end to end."""
    shape = pieces[0].record["shape"]
    # A worker that has none of a parameter's elements has none of its WHOLE_BUFFERS either.
    whole = max(pieces, key=lambda each: each.record.get("size", math.prod(shape)))
    parts = defaultdict(list)
    covered = 0
    for piece in sorted(pieces, key=lambda each: each.record.get("first", 0)):
        size = piece.record.get("size", math.prod(shape))
        if piece.record.get("first", 0) == covered:
            covered += size
            for name, values in piece.buffers.items():
                if name not in WHOLE_BUFFERS:
                    parts[name].append(values.flatten())
    if covered != math.prod(shape):
        raise ValueError(f"element {covered} of parameter '{whole.name}' is in none of its files")
    buffers = {name: torch.cat(runs).view(shape) for name, runs in parts.items()}
    return _Saved(whole.name, whole.record, whole.buffers | buffers)
