package dev.descent.distributed;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Rule;
import dev.descent.Stages;
import dev.descent.adapter.ModelOptimizer;
import dev.descent.adapter.ParameterGroup;
import java.util.List;
import org.junit.jupiter.api.Test;

/** What workers agree on through an adapter, and how many messages that takes. */
class ReplicasTest {
  private static final List<ParameterGroup> GROUPS = List.of(ParameterGroup.of(Rule.sgd(1)));

  private static ToyFramework model(Device device, long seed, List<String> frozen) {
    ToyFramework model = new ToyFramework(device, DType.F32);
    model.add("head", 1, seed);
    frozen.forEach(name -> model.add(name, 8, seed).trainable = false);
    return model;
  }

  @Test
  void frozenWeightsAreMatchedByNameAndOtherNamesAreRefused() {
    StepTest.run(
        2,
        (worker, device) -> {
          boolean first = worker.rank() == 0;
          List<String> names = List.of("a", "b");
          ToyFramework model = model(device, worker.rank(), first ? names : names.reversed());
          model.start(GROUPS, Stages.NONE, worker, false).close();
          assertThat(model.weights()).isEqualTo(model(device, 0, names).weights());

          ToyFramework renamed = model(device, worker.rank(), first ? names : List.of("a", "c"));
          List<String> before = renamed.weights();
          assertThatThrownBy(() -> renamed.start(GROUPS, Stages.NONE, worker, false))
              .hasMessageContaining("'b' is in the model on some workers only");
          assertThat(renamed.weights()).isEqualTo(before);
        });
  }

  @Test
  void aStepMakesOneExchangeBeforeAndOneAfter() {
    // Each exchange has a message each way. The one element's gradient and its weight add two.
    assertThat(messagesOfSteps(3) - messagesOfSteps(2)).isEqualTo(2 * 2 + 2);
  }

  private static long messagesOfSteps(int steps) {
    MemoryNetwork network = new MemoryNetwork();
    network.run(
        2,
        worker -> {
          try (Device device = Device.cpu(1)) {
            ToyFramework model = model(device, 0, List.of());
            try (ModelOptimizer optimizer = model.start(GROUPS, Stages.NONE, worker, false)) {
              for (int step = 0; step < steps; step++) {
                model.backward("head", new float[] {1});
                optimizer.setSchedulePosition(step);
                optimizer.checkBeforeStep(() -> {});
                optimizer.stepOnBatch(
                    3 + worker.rank(), examples -> assertThat(examples).isEqualTo(7));
              }
              return null;
            }
          }
        });
    return network.messages();
  }
}
