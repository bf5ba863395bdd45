package dev.descent.djl;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import ai.djl.Device;
import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.ndarray.NDScope;
import ai.djl.ndarray.types.DataType;
import ai.djl.ndarray.types.Shape;
import ai.djl.nn.AbstractBlock;
import ai.djl.nn.Block;
import ai.djl.nn.Parameter;
import ai.djl.nn.core.Linear;
import ai.djl.training.GradientCollector;
import ai.djl.training.ParameterStore;
import ai.djl.training.Trainer;
import ai.djl.util.PairList;
import dev.descent.Rule;
import dev.descent.internal.checkpoint.ForeignFile;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.EnumSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Trains the GPT of test/python/scripted_gpt.py. */
class TorchScriptTest {
  private static final String MATRIX = "layers.0.up.weight";

  @TempDir Path folder;

  @ParameterizedTest
  @EnumSource(names = {"ATTACHED", "FUSED"})
  void aSavedRunContinuesBitForBit(Route route) throws Exception {
    Path state = folder.resolve("optimizer.safetensors");
    try (Gpt unbroken = new Gpt(true).open(route);
        Gpt resumed = new Gpt(true)) {
      unbroken.steps(2).evaluate();
      unbroken.steps(2).freeze("layers.0.", true);
      unbroken.steps(1).model.save(folder, "model");
      unbroken.optimizer.saveState(state);

      resumed.model.load(folder, "model");
      resumed.open(route).freeze("layers.0.", true);
      resumed.optimizer.load(state);
      for (Gpt gpt : List.of(unbroken, resumed)) {
        gpt.steps(3).freeze("layers.0.", false);
        gpt.steps(3);
      }
      assertThat(resumed.weights()).isDeepEqualTo(unbroken.weights());
      assertThat(resumed.optimizer.stepCount(MATRIX)).isEqualTo(7);
      assertThat(resumed.optimizer.stepCount("head.weight")).isEqualTo(11);
    }
  }

  /** The GPT's output depends on its buffer, which counts the forward passes. */
  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void filesHoldTheModulesBuffers(boolean weightsAlone) throws Exception {
    Path file = folder.resolve("run.safetensors");
    try (Gpt unbroken = new Gpt(true).open(Route.FUSED);
        Gpt resumed = new Gpt(true).open(Route.FUSED)) {
      unbroken.steps(3).optimizer.save(file);
      if (weightsAlone) {
        unbroken.optimizer.saveWeights(folder);
        assertThat(ForeignFile.read(folder.resolve("model.safetensors")).get("passes F32"))
            .containsExactly(3);
        unbroken.optimizer.loadWeights(folder);
        resumed.optimizer.loadWeights(folder);
      } else {
        resumed.optimizer.load(file);
      }
      assertThat(resumed.steps(2).weights()).isDeepEqualTo(unbroken.steps(2).weights());
    }
  }

  /** DJL would leave the module in evaluation mode until the first validation has passed. */
  @Test
  void validationDoesNotChangeTheRun() throws Exception {
    try (Gpt plain = new Gpt(true).open(Route.FUSED);
        Gpt validated = new Gpt(true).open(Route.FUSED)) {
      validated.steps(1).evaluate();
      assertThat(validated.steps(2).weights()).isDeepEqualTo(plain.steps(3).weights());
    }
  }

  @ParameterizedTest
  @EnumSource
  void layersFreezeAndThaw(Route route) throws Exception {
    try (Gpt gpt = new Gpt(true).open(route)) {
      gpt.trainer.initialize(new Shape(4, 8));
      for (boolean frozen : new boolean[] {true, false, true, false}) {
        gpt.freeze("layers.0.", frozen);
        float[] matrix = gpt.values(MATRIX);
        float[] tied = gpt.values("head.weight");
        gpt.steps(4);
        assertThat(gpt.values("head.weight")).isEqualTo(gpt.values("tokens.weight"));
        assertThat(gpt.values("head.weight")).isNotEqualTo(tied);
        if (frozen) {
          assertThat(gpt.values(MATRIX)).isEqualTo(matrix);
        } else {
          assertThat(gpt.values(MATRIX)).isNotEqualTo(matrix);
        }
      }
    }
  }

  @Test
  void aModelLoadedForInferenceIsRefused() throws Exception {
    try (Gpt gpt = new Gpt(false)) {
      assertThatIllegalArgumentException()
          .isThrownBy(() -> gpt.open(Route.FUSED))
          .withMessageContainingAll("gpt", "trainParam");
    }
  }

  /** In training mode the GPT would write to its buffer, which inference mode forbids. */
  @ParameterizedTest
  @EnumSource
  void aBlockLoadedForInferenceServesAsAFrozenBackbone(Route route) throws Exception {
    try (Gpt backbone = new Gpt(false);
        Gpt gpt = new Gpt(false)) {
      Linear head = Linear.builder().setUnits(16).build();
      head.initialize(gpt.model.getNDManager(), DataType.FLOAT32, new Shape(4, 8, 16));
      gpt.model.setBlock(new Backbone(backbone.model.getBlock(), head));
      float[] before = gpt.values("02head_weight");
      assertThat(gpt.open(route).steps(2).values("02head_weight")).isNotEqualTo(before);
    }
  }

  private static final class Backbone extends AbstractBlock {
    private final Block body;
    private final Block head;

    Backbone(Block body, Block head) {
      this.body = addChildBlock("body", body);
      this.head = addChildBlock("head", head);
    }

    @Override
    protected void initializeChildBlocks(NDManager manager, DataType type, Shape... shapes) {}

    @Override
    protected NDList forwardInternal(
        ParameterStore store, NDList inputs, boolean training, PairList<String, Object> options) {
      return head.forward(store, body.forward(store, inputs, training), training);
    }

    @Override
    public Shape[] getOutputShapes(Shape[] inputShapes) {
      return new Shape[] {inputShapes[0].add(16)};
    }
  }

  private static final class Gpt implements AutoCloseable {
    final Model model = Model.newInstance("gpt", Device.cpu());
    final DescentOptimizer optimizer = DescentOptimizer.of(Rule.adamW(0.01));
    Trainer trainer;

    Gpt(boolean trainParam) throws Exception {
      Path file = Path.of(TorchScriptTest.class.getResource("gpt.pt").toURI());
      model.load(file, null, Map.of("trainParam", String.valueOf(trainParam)));
    }

    Gpt open(Route route) {
      trainer = route.newTrainer(model, Bowl.config(optimizer));
      return this;
    }

    Gpt steps(int count) {
      for (int step = 0; step < count; step++) {
        try (NDManager scope = trainer.getManager().newSubManager()) {
          try (GradientCollector collector = trainer.newGradientCollector()) {
            NDArray logits = trainer.forward(tokens(scope, 0)).head();
            NDArray targets = tokens(scope, 1).head().oneHot(16);
            collector.backward(logits.logSoftmax(-1).mul(targets).mean().neg());
          }
          trainer.step();
        }
      }
      return this;
    }

    void evaluate() {
      try (NDManager scope = trainer.getManager().newSubManager()) {
        trainer.evaluate(tokens(scope, 0));
      }
    }

    void freeze(String prefix, boolean frozen) {
      model.getBlock().freezeParameters(frozen, p -> p.getName().startsWith(prefix));
    }

    float[] values(String name) {
      try (NDScope _ = new NDScope()) {
        return model.getBlock().getParameters().get(name).getArray().toFloatArray();
      }
    }

    float[][] weights() {
      return model.getBlock().getParameters().values().stream()
          .map(Parameter::getName)
          .map(this::values)
          .toArray(float[][]::new);
    }

    @Override
    public void close() {
      try (model;
          Trainer _ = trainer) {
        optimizer.close();
      }
    }

    private static NDList tokens(NDManager scope, int shift) {
      NDArray positions = scope.arange(shift, shift + 32).toType(DataType.INT64, false);
      return new NDList(positions.mul(7).mod(16).reshape(4, 8));
    }
  }
}
