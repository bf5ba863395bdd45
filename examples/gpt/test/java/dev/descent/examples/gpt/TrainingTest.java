package dev.descent.examples.gpt;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;

import dev.descent.examples.training.Corpus;
import dev.descent.examples.training.ProcessContext;
import dev.descent.examples.training.Trainer;
import dev.descent.pytorch.Modules;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.IntStream;
import org.bytedeco.javacpp.PointerScope;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.global.torch.ScalarType;
import org.junit.jupiter.api.Test;
import picocli.CommandLine;

/** Repeats the run that test/python/record_losses.py made with torch.optim. */
class TrainingTest {
  static final Path TEXT = Path.of("test/resources/dev/descent/examples/gpt/text.txt");

  private final Options options =
      CommandLine.populateCommand(
          new Options(),
          (TEXT + " --context=16 --width=32 --steps=60 --batch=7 --micro-batch=3 --seed=5")
              .split(" "));
  private final Gpt model = new Gpt(options.size(), options.seed);
  private final ProcessContext process = ProcessContext.open(options, null, System.out);

  private final class Curves {
    final double[] losses = new double[options.steps];
    final double[] norms = new double[options.steps];
  }

  @Test
  void followsTorchOptimWhileLayersAreFrozenAndThawed() throws IOException {
    Curves curves = train();
    assertThat(curves.losses).containsExactly(recorded(0), within(1e-4));
    assertThat(curves.norms).containsExactly(recorded(1), within(1e-3));
  }

  @Test
  void staysNearItInBf16WithFp32Gradients() throws IOException {
    options.bf16 = true;
    assertThat(train().losses).containsExactly(recorded(0), within(0.02));
    for (Tensor weight : Modules.namedParameters(model).values()) {
      assertThat(weight.scalar_type().intern()).isEqualTo(ScalarType.BFloat16);
      assertThat(weight.grad().scalar_type().intern()).isEqualTo(ScalarType.Float);
    }
  }

  private Curves train() throws IOException {
    Curves curves = new Curves();
    Corpus corpus = Corpus.ofBytes(TEXT, options.size().context());
    freezeFor(0); // So the optimizer is built while the first block is frozen.
    try (Trainer trainer = new Trainer(model, options, process)) {
      for (int step = 0; step < options.steps; step++) {
        try (PointerScope _ = new PointerScope()) {
          freezeFor(step);
          IntStream rows = IntStream.range(step * options.batch, (step + 1) * options.batch);
          curves.losses[step] = trainer.train(corpus.batch(rows.map(i -> i * 37 % 500))).loss();
          curves.norms[step] = trainer.optimizer().report().gradientNorm();
        }
      }
    }
    return curves;
  }

  private static double[] recorded(int column) throws IOException {
    return Files.readAllLines(TEXT.resolveSibling("losses.txt")).stream()
        .skip(1)
        .mapToDouble(line -> Double.parseDouble(line.split(" ", -1)[column]))
        .toArray();
  }

  private void freezeFor(int step) {
    setFrozen("block0", step < 15);
    setFrozen("block1", step >= 25 && step < 40);
    setFrozen("tokens", step >= 35 && step < 50);
  }

  private void setFrozen(String module, boolean frozen) {
    for (Tensor weight : model.named_children().get(module).parameters().get()) {
      weight.set_requires_grad(!frozen);
    }
  }
}
