"""The fine-tuning example's recipe with transformers and torch.optim. It takes the same options."""

import argparse
import sys
import time
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import AutoModelForCausalLM, PreTrainedTokenizerFast

sys.path.append(str(Path(__file__).parents[3] / "gpt/test/python"))
import recipe


class Lora(nn.Module):
    """A linear layer with an adapter, which starts as PEFT's does with lora_alpha = r."""

    def __init__(self, base: nn.Linear, rank: int) -> None:
        super().__init__()
        self.base = base
        bound = base.in_features**-0.5
        self.a = nn.Parameter(torch.empty(rank, base.in_features).uniform_(-bound, bound))
        self.b = nn.Parameter(torch.zeros(base.out_features, rank))

    def forward(self, x: Tensor) -> Tensor:
        return self.base(x) + functional.linear(functional.linear(x, self.a), self.b)


class Logits(nn.Module):
    """A pretrained model that returns its logits alone."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.model, report = AutoModelForCausalLM.from_pretrained(
            folder, dtype=torch.float32, local_files_only=True, output_loading_info=True
        )
        assert not any(report.values()), f"{folder} has missing or unexpected keys: {report}"

    def add_adapters(self, rank: int, seed: int) -> None:
        self.requires_grad_(False)
        torch.manual_seed(seed)
        for name, layer in list(self.named_modules()):
            if name.endswith("_proj"):
                self.set_submodule(name, Lora(layer, rank))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.model(tokens, use_cache=False).logits


def tokenize(folder: Path, text: Path) -> Tensor:
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(folder / "tokenizer.json"))
    return torch.tensor(tokenizer(text.read_bytes().decode("utf-8-sig")).input_ids)


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("text", type=Path)
    parser.add_argument("--out", type=Path, help="Gets log.csv, and no model")
    parser.add_argument("--lr", type=float, required=True)
    parser.add_argument("--lora", type=int)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--seed", type=int, default=0)
    for name in ("steps", "batch", "context", "report-every"):
        parser.add_argument(f"--{name}", type=int, required=True)
    return parser.parse_args(arguments)


def train(options: argparse.Namespace) -> tuple[Logits, list[dict[str, float]]]:
    """Returns the trained model, and the main columns of the example's log."""
    torch.set_num_threads(options.threads)
    tokens = tokenize(options.model, options.text)
    model = Logits(options.model).train()
    if options.lora:
        model.add_adapters(options.lora, options.seed)
    optimizer = torch.optim.AdamW(recipe.groups(model), options.lr, recipe.BETAS, fused=True)
    scheduler = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: recipe.schedule(step, options.steps)
    )
    held_out = recipe.held_out_batch(tokens, 4 * options.batch, options.context)
    log = []
    for first in range(0, options.steps, options.report_every):
        steps = range(first, min(first + options.report_every, options.steps))
        total, start = 0.0, time.perf_counter()
        for step in steps:
            rows = recipe.training_batch(tokens, options.batch, options.context, options.seed, step)
            total += recipe.backward(model, rows)[0].item()
            optimizer.step()
            optimizer.zero_grad()
            scheduler.step()
        speed = len(steps) * options.batch * options.context / (time.perf_counter() - start)
        with torch.no_grad():
            parts = [recipe.mean_loss(model, rows).item() for rows in held_out.chunk(4)]
        log.append(
            {
                "loss": total / len(steps),
                "held_out_loss": sum(parts) / 4,
                "tokens_per_second": speed,
            }
        )
    return model, log


def main() -> None:
    options = parse(sys.argv[1:])
    _, log = train(options)
    lines = [",".join(log[0]), *(",".join(map(str, row.values())) for row in log)]
    print(*lines, sep="\n")
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
        (options.out / "log.csv").write_text("\n".join(lines) + "\n", encoding="ascii")


if __name__ == "__main__":
    main()
