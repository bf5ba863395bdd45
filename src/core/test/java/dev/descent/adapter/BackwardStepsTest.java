package dev.descent.adapter;

import static dev.descent.adapter.FrontEnd.SIDE;
import static dev.descent.contract.Fixtures.filled;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Rule;
import dev.descent.Stages;
import dev.descent.adapter.PlainFrontEnd.Variable;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.Proxy;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** {@link ModelOptimizer#stepInBackward}, as a framework would call it. */
class BackwardStepsTest {
  private static final List<ParameterGroup> SGD = List.of(ParameterGroup.of(Rule.sgd(1)));
  private static final int BUCKET_FLOATS = 1 << 20;

  @ParameterizedTest
  @ValueSource(ints = {BUCKET_FLOATS - 1, BUCKET_FLOATS})
  void aFullBucketIsAppliedAndFreedAndTheStepTakesTheRest(int size) {
    try (PlainFrontEnd model = new PlainFrontEnd(Device.cpu(1))) {
      model.put("a", new Variable(model.device().allocate(DType.F32, size)));
      try (ModelOptimizer optimizer = new ModelOptimizer(model, SGD, Stages.NONE)) {
        optimizer.stepInBackward();
        model.backward(Map.of("a", filled(size, 1)));
        optimizer.gradientReady("a");
        assertThat(model.get("a").reached).isEqualTo(size < BUCKET_FLOATS);
        assertThat(optimizer.stepCount("a")).isEqualTo(size / BUCKET_FLOATS);
        assertThatThrownBy(() -> optimizer.gradientReady("a"))
            .hasMessageContaining("'a' has a second gradient");
        assertThatThrownBy(() -> optimizer.setGradientScale(2))
            .hasMessageContaining("in the middle of a step");
        optimizer.step();
        assertThat(model.weights("a")).startsWith(-1).endsWith(-1);
        assertThat(model.get("a").reached).isFalse();
        assertThat(optimizer.state("b")).isEmpty();
        assertThat(optimizer.report().steps()).isEqualTo(1);
      }
    }
  }

  /** Backward has just filled the framework's cache, with or without stepInBackward. */
  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void theFrameworkMayEmptyItsCacheBeforeStateIsAllocatedAndOnlyThen(boolean inBackward) {
    List<String> calls = new ArrayList<>();
    try (PlainFrontEnd model = new PlainFrontEnd(Device.cpu(1))) {
      InvocationHandler recorder =
          (_, method, arguments) -> {
            calls.add(method.getName());
            return method.invoke(model, arguments);
          };
      Class<?>[] type = {ParameterSource.class};
      ParameterSource source =
          (ParameterSource) Proxy.newProxyInstance(getClass().getClassLoader(), type, recorder);
      try (ModelOptimizer optimizer = new ModelOptimizer(source, SGD, Stages.NONE)) {
        if (inBackward) {
          optimizer.stepInBackward();
        }
        for (int step = 0; step < 3; step++) {
          model.backward(Map.of("a", filled(SIDE * SIDE, 1)));
          calls.clear();
          optimizer.gradientReady("a");
          optimizer.step();
          assertThat(calls.contains("beforeAllocation")).isEqualTo(step == 0);
        }
      }
    }
  }

  @Test
  void aWeightThatHasMovedIsFollowedBeforeItIsUpdated() {
    try (PlainFrontEnd model = new PlainFrontEnd(Device.cpu(1));
        ModelOptimizer optimizer = new ModelOptimizer(model, SGD, Stages.NONE)) {
      optimizer.stepInBackward();
      for (int step = 0; step < 2; step++) {
        model.get("a").weight.close();
        model.get("a").weight = model.device().allocate(DType.F32, SIDE, SIDE);
        model.backward(Map.of("a", filled(SIDE * SIDE, 1)));
        optimizer.gradientReady("a");
        optimizer.step();
        assertThat(model.weights("a")).containsOnly(-1);
      }
    }
  }
}
