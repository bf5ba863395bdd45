"""Both directions of the Python tools, against files that Descent writes. Run tools/test/run."""

import os
import shutil
import subprocess
import tempfile
import unittest
import warnings
from copy import deepcopy
from pathlib import Path
from typing import Any

import recipe
import record_losses as gpt
import torch
from descent_to_torch import load
from record_checkpoints import OPTIMIZERS, pattern, train
from safetensors.torch import load_file
from torch import Tensor, distributed, nn, optim
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import AveragedModel
from torch.testing import assert_close
from torch_to_descent import export

ROOT = Path(__file__).parents[2]
RECORDED = ROOT / "src/core/test/resources/checkpoints"
SHARDED = ROOT / "src/distributed/test/resources/version1"
TYPES = {"F32": torch.float32, "BF16": torch.bfloat16, "F16": torch.float16}
folder: Path


def setUpModule() -> None:
    global folder
    folder = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory()))
    java = Path(os.environ["JAVA_HOME"], "bin/java")
    flags = ["--add-modules=jdk.incubator.vector", "--enable-native-access=ALL-UNNAMED"]
    jar = ROOT / "examples/gpt/target/gpt.jar"
    subprocess.run(
        [java, *flags, "-cp", jar, ROOT / "tools/test/java/SaveRuns.java", folder], check=True
    )


def assert_equal(actual: Any, expected: Any) -> None:
    assert_close(actual, expected, rtol=0, atol=0)


def zeros(dtype: torch.dtype = torch.float32, **shapes: tuple[int, ...]) -> nn.ParameterDict:
    shapes = shapes or {"w": (67, 63)}
    return nn.ParameterDict({name: torch.zeros(s, dtype=dtype) for name, s in shapes.items()})


class DescentFiles(unittest.TestCase):
    def test_every_type_and_storage_gives_the_bits_that_descent_decodes(self) -> None:
        for name in (f"{t}-{s}" for t in TYPES for s in ("FULL", "BF16", "COMPACT")):
            with self.subTest(name):
                model, masters = zeros(TYPES[name.split("-")[0]]), zeros()
                optimizer, average = optim.AdamW(masters.parameters()), AveragedModel(masters)
                extras = {"masters": masters, "average": average}
                progress = load(folder / name, model, optimizer, **extras)
                self.assertEqual((progress.steps, progress.metadata), (3, {"epoch": "3"}))
                self.assertEqual(optimizer.state[masters["w"]]["step"], 3)
                export(folder / "again", model, optimizer, steps=3, **extras)
                again, expected = load_file(folder / "again"), load_file(folder / f"{name}-widened")
                del expected["checksums"]
                assert_equal(again, expected)
                assert_equal(model["w"].detach(), expected["weight/w"])

    def test_a_model_alone_takes_the_masters_or_the_average(self) -> None:
        stored, model = load_file(folder / "F16-FULL"), zeros()
        load(folder / "F16-FULL", model)
        assert_equal(model["w"].detach(), stored["master/w"])
        load(folder / "F16-FULL", model, average=model)
        assert_equal(model["w"].detach(), stored["average/w"])
        load(folder / "schedule-free", model, average=model)
        assert_equal(model["w"].detach(), load_file(folder / "swapped")["weight/w"])

    def test_adafactor_takes_the_step_that_descent_takes(self) -> None:
        model, expected = (zeros(stack=(2, 3, 4), bias=(5,)) for _ in range(2))
        optimizer = optim.Adafactor(model.parameters())
        load(folder / "adafactor-1", model, optimizer)
        for weight in model.values():
            weight.grad = torch.arange(2.0, 2 + weight.numel()).view_as(weight)
        optimizer.step()
        load(folder / "adafactor-2", expected)
        assert_close(dict(model), dict(expected), rtol=1e-5, atol=0)

    def test_state_alone_needs_the_weights_that_it_was_saved_with(self) -> None:
        model, masters, expected = zeros(torch.bfloat16), zeros(), zeros()
        with self.assertRaisesRegex(ValueError, "holds state alone.*'w'"):
            load(folder / "BF16-COMPACT-state", model)
        load(folder / "BF16-COMPACT", model, masters=expected)
        load(folder / "BF16-COMPACT-state", model, masters=masters)
        assert_equal(masters["w"], expected["w"])

    def test_the_compact_state_of_format_1_is_near_that_of_an_fp32_run(self) -> None:
        model = zeros(large=(4133,), small=(3, 5))
        optimizer = optim.AdamW(model.parameters())
        progress = load(RECORDED / "version1/compact.safetensors", model, optimizer, strict=False)
        self.assertCountEqual(progress.unused, ["adadelta", "rmsprop", "adamax"])
        exact = load_file(RECORDED / "version1/full.safetensors")
        for ours, theirs in (("firstMoment", "exp_avg"), ("secondMoment", "exp_avg_sq")):
            expected = exact[f"{ours}/large"]
            error = optimizer.state[model["large"]][theirs] - expected
            self.assertLess(error.abs().max(), 0.04 * expected.abs().max())

    def test_a_sharded_folder_is_joined_in_order(self) -> None:
        model = zeros(torch.bfloat16, p2=(67, 63), p3=(5, 7))
        masters = deepcopy(model).float()
        optimizer = optim.AdamW(masters.parameters())
        self.assertEqual(load(SHARDED, model, optimizer, masters=masters).steps, 5)
        shards = [load_file(file) for file in sorted(SHARDED.glob("shard-*"))]
        joined = {key: torch.cat([shard[key] for shard in shards]) for key in shards[0]}
        for name, weight in model.items():
            assert_equal(weight.detach().flatten(), joined[f"weight/{name}"])
        assert_equal(optimizer.state[masters["p3"]]["exp_avg"].flatten(), joined["firstMoment/p3"])
        scales = joined["secondMomentScale/p2"].repeat_interleave(32)[: 67 * 63]
        expected = scales * (joined["secondMoment/p2"] / 255) ** 2
        assert_close(optimizer.state[masters["p2"]]["exp_avg_sq"].flatten(), expected)

    def test_a_folder_with_batches_and_adafactor_takes_each_state_from_its_owner(self) -> None:
        model = zeros(p2=(67, 63), p3=(5, 7), p4=(33, 130), p5=(3, 11))
        factored = optim.Adafactor([model["p4"], model["p5"]])
        sharded = SHARDED.with_name("version2")
        load(sharded, model, optim.AdamW([model["p2"], model["p3"]]), factored)
        shards = [load_file(file) for file in sorted(sharded.glob("shard-*"))]
        self.assertEqual(shards[0]["rowVariance/p4"].numel(), 0)
        assert_equal(factored.state[model["p4"]]["row_var"].flatten(), shards[1]["rowVariance/p4"])

    def test_buffers_come_from_descent_and_go_back(self) -> None:
        model = zeros()
        model.register_buffer("count", torch.tensor(0))
        model.register_buffer("mask", torch.tensor([False, False]))
        load(folder / "buffers", model)
        self.assertEqual((model.count, model.get_buffer("mask").tolist()), (7, [True, False]))
        export(folder / "again", torch.compile(model), optim.SGD(model.parameters()), steps=0)
        again, expected = load_file(folder / "again"), load_file(folder / "buffers")
        del expected["checksums"]
        assert_equal(again, expected)
        model.register_buffer("mask", torch.zeros(3))
        with self.assertRaisesRegex(ValueError, "buffer 'mask' has the shape"):
            load(folder / "buffers", model)

    def test_what_is_left_behind_is_named(self) -> None:
        model = zeros(torch.bfloat16)
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            load(folder / "BF16-FULL", model, optim.AdamW(model.parameters()))
            load(folder / "lowered", model, optim.AdamW(model.parameters()), average=zeros())
        notes = " ".join(str(warning.message) for warning in caught)
        self.assertRegex(notes, "averaged weights.*fp32 masters.*0.learningRate': '0.001")
        self.assertEqual({warning.filename for warning in caught}, {__file__})

    def test_a_refusal_names_its_cause_and_changes_nothing(self) -> None:
        good = folder / "F32-FULL"
        data = bytearray(good.read_bytes())
        (folder / "truncated").write_bytes(data[:-100])
        data[-100] ^= 1
        (folder / "flipped").write_bytes(data)
        unfinished = shutil.copytree(SHARDED, folder / "unfinished")
        (unfinished / "manifest.txt").unlink()
        cases = [
            (folder / "flipped", zeros(), optim.AdamW, "do not match their checksum"),
            (folder / "truncated", zeros(), optim.AdamW, "truncated"),
            (unfinished, zeros(), optim.AdamW, "no manifest.txt"),
            (good, zeros(), optim.RAdam, "'adam'.*'radam'"),
            (good, zeros(), OPTIMIZERS["adam-amsgrad"], "maxSecondMoment"),
            (good, zeros(w=(63, 67)), optim.AdamW, "shape"),
            (good, zeros(other=(1,)), optim.AdamW, "the model has no parameter 'w'"),
            (good, zeros(w=(67, 63), more=(1,)), optim.AdamW, "it has no parameter 'more'"),
        ]
        for path, model, kind, cause in cases:
            optimizer = kind(model.parameters())
            with self.subTest(cause), self.assertRaisesRegex(ValueError, cause):
                load(path, model, optimizer)
            self.assertFalse(optimizer.state or any(w.any() for w in model.parameters()))

    def test_a_custom_rule_gives_its_weights_but_no_state(self) -> None:
        model = zeros()
        optimizer = optim.SGD(model.parameters(), momentum=0.9)
        with self.assertRaisesRegex(ValueError, "has the rule 'momentum with the formula"):
            load(folder / "custom", model, optimizer)
        load(folder / "custom", model)
        assert_equal(model["w"].detach(), torch.full((67, 63), -1.0))

    def test_a_model_alone_is_told_of_a_weight_that_the_file_lacks(self) -> None:
        model = zeros(w=(67, 63), head=(1,))
        with self.assertRaisesRegex(ValueError, "it has no parameter 'head'"):
            load(folder / "F32-FULL", model)
        self.assertEqual(load(folder / "F32-FULL", model, strict=False).missing, ["head"])
        model["head"].requires_grad = False
        self.assertEqual(load(folder / "F32-FULL", model).missing, [])

    def test_an_average_with_other_names_is_refused_both_ways(self) -> None:
        model = zeros()
        optimizer, prefixed = optim.AdamW(model.parameters()), AveragedModel(model).state_dict()
        with self.assertRaisesRegex(ValueError, "average has no parameter 'w'"):
            load(folder / "F32-FULL", model, optimizer, average=prefixed)
        with self.assertRaisesRegex(ValueError, "average has no parameter 'w'"):
            export(folder / "refused", model, optimizer, steps=0, average=prefixed)

    def test_an_average_that_the_file_lacks_is_named(self) -> None:
        model = zeros()
        export(folder / "plain", model, optim.AdamW(model.parameters()), steps=0)
        with self.assertWarnsRegex(UserWarning, "holds no average") as caught:
            load(folder / "plain", model, average=model)
        self.assertEqual(caught.filename, __file__)

    def test_an_export_with_no_optimizer_is_refused(self) -> None:
        with self.assertRaisesRegex(ValueError, "at least one"):
            export(folder / "refused", zeros(), steps=0)


class RoundTrips(unittest.TestCase):
    def test_every_optimizer_continues_as_if_it_had_never_stopped(self) -> None:
        for name, kind in OPTIMIZERS.items():
            with self.subTest(name):
                model = nn.ParameterDict({"early": pattern(100), "late": pattern(101)})
                optimizer = kind(model.parameters())
                train(model, optimizer, range(7))
                export(folder / name, model, optimizer, steps=7)
                resumed = zeros(early=(3, 4), late=(3, 4))
                continued = kind(resumed.parameters())
                load(folder / name, resumed, continued)
                train(model, optimizer, range(7, 12))
                train(resumed, continued, range(7, 12))
                assert_close(dict(resumed), dict(model), rtol=0, atol=1e-6)
                if name == "asgd":
                    states = [list(each.state.values()) for each in (continued, optimizer)]
                    assert_close(*states)

    def test_adagrad_continues_with_a_frozen_first_parameter(self) -> None:
        """PyTorch 2.4 converts the steps to tensors only if the first parameter's is not one."""
        model = zeros(base=(2,), w=(2,))
        model["base"].requires_grad = False
        model["w"].grad = torch.ones(2)
        first = optim.Adagrad([model["w"]])
        first.step()
        export(folder / "adagrad", model, first, steps=1)
        resumed = optim.Adagrad(model.parameters())
        load(folder / "adagrad", model, resumed)
        resumed.step()
        assert_equal(resumed.state[model["w"]]["step"], torch.tensor(2.0))

    def test_sparse_adam_and_a_tied_weight_under_its_second_name(self) -> None:
        model = nn.ParameterDict({"head": torch.zeros(3, 4)})
        model["table"] = model["head"]
        optimizer = optim.SparseAdam(model.parameters(), lr=0.1)
        progress = load(RECORDED / "torch/sparse-adam.safetensors", model, optimizer)
        for step in range(7, 12):
            rows = [[step % 3, 0, 0]]
            gradient = torch.sparse_coo_tensor(rows, pattern(step), (3, 4), check_invariants=True)
            model["head"].grad = gradient
            optimizer.step()
        expected = torch.tensor([float(word) for word in progress.metadata["table"].split()])
        assert_equal(model["head"].detach().flatten(), expected)

    def test_the_gpt_goes_to_descent_and_back_compiled_and_under_ddp(self) -> None:
        """PyTorch takes 10 steps, examples/gpt the next 10, and PyTorch 10 more."""
        distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
        self.addCleanup(distributed.destroy_process_group)
        unbroken = GptRun()
        unbroken.train(range(30))

        descent_alone = GptRun()
        settings = load(GptRun.finish_in_descent("alone"), descent_alone.model).metadata
        first = GptRun()
        first.train(range(10))
        export(folder / "gpt", first.model, first.optimizer, steps=10, metadata=settings)
        last = GptRun()
        progress = load(GptRun.finish_in_descent("gpt"), last.model, last.optimizer)
        self.assertEqual(progress.attempted_steps, 20)
        last.train(range(20, 30))
        # The key's bias has no gradient but rounding noise, so compare outputs and not weights.
        batch = GptRun.batch(99)[:, :-1]
        with torch.compiler.set_stance("force_eager"):
            assert_close(last.model(batch), unbroken.model(batch), rtol=0, atol=1e-4)


class GptRun:
    """The run of examples/gpt in PyTorch."""

    STEPS, BATCH = 20, 4
    TEXT = (gpt.RESOURCES / "text.txt").read_bytes()

    def __init__(self) -> None:
        model, self.optimizer = gpt.start()
        self.model = torch.compile(DistributedDataParallel(model), backend="eager")

    def train(self, steps: range) -> None:
        for step in steps:
            for group in self.optimizer.param_groups:
                group["lr"] = gpt.RATE * recipe.schedule(step, self.STEPS)
            with torch.compiler.set_stance("force_eager"):
                recipe.backward(self.model, self.batch(step))
            self.optimizer.step()
            self.optimizer.zero_grad()

    @classmethod
    def batch(cls, step: int) -> Tensor:
        tokens = torch.tensor(list(cls.TEXT))
        return recipe.training_batch(tokens, cls.BATCH, gpt.CONTEXT, gpt.SEED, step)

    @classmethod
    def finish_in_descent(cls, name: str) -> Path:
        (folder / "text").write_bytes(cls.TEXT)
        options = (
            f"--context={gpt.CONTEXT} --width={gpt.WIDTH} --seed={gpt.SEED} "
            f"--steps={cls.STEPS} --batch={cls.BATCH} --threads=1"
        )
        command = [ROOT / "examples/gpt/run", folder / "text", "--checkpoint", folder / name]
        subprocess.run([*command, *options.split()], check=True)
        return folder / name


if __name__ == "__main__":
    unittest.main()
