package dev.descent.pytorch;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;
import static org.junit.jupiter.params.provider.Arguments.arguments;

import dev.descent.Rule;
import java.util.List;
import java.util.Map;
import java.util.function.Function;
import java.util.stream.Stream;
import org.bytedeco.pytorch.Adagrad;
import org.bytedeco.pytorch.AdagradOptions;
import org.bytedeco.pytorch.Adam;
import org.bytedeco.pytorch.AdamOptions;
import org.bytedeco.pytorch.AdamW;
import org.bytedeco.pytorch.AdamWOptions;
import org.bytedeco.pytorch.RMSprop;
import org.bytedeco.pytorch.RMSpropOptions;
import org.bytedeco.pytorch.SGD;
import org.bytedeco.pytorch.SGDOptions;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.TensorVector;
import org.bytedeco.pytorch.global.torch;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.MethodSource;
import org.junit.jupiter.params.provider.ValueSource;

/** Step for step beside LibTorch's own optimizers. */
class StockOptimizersTest {
  interface Stock extends Function<TensorVector, org.bytedeco.pytorch.Optimizer> {}

  static Stream<Arguments> twins() {
    return Stream.of(
        twin(Rule.sgd(0.1), all -> new SGD(all, new SGDOptions(0.1))),
        twin(Rule.momentum(0.1), all -> new SGD(all, momentum(false))),
        twin(Rule.nesterov(0.1), all -> new SGD(all, momentum(true))),
        twin(Rule.adagrad(0.1), all -> new Adagrad(all, new AdagradOptions(0.1))),
        twin(Rule.rmsprop(0.01), all -> new RMSprop(all, new RMSpropOptions(0.01))),
        twin(Rule.adam(0.01), all -> new Adam(all, new AdamOptions(0.01))),
        twin(Rule.adamW(0.01), all -> new AdamW(all, new AdamWOptions(0.01))));
  }

  @ParameterizedTest
  @MethodSource("twins")
  void followsTheSameFormulaWithClippingAndMissingGradients(Rule rule, Stock stock) {
    Model expected = new Model();
    Model model = new Model();
    try (org.bytedeco.pytorch.Optimizer theirs = stock.apply(expected.module.parameters());
        TorchOptimizer ours =
            TorchOptimizer.builder(model.module).add(rule).stages(b -> b.clipNorm(0.5)).build()) {
      for (int i = 0; i < 12; i++) {
        for (Model each : List.of(expected, model)) {
          each.backward(i);
          if (i % 3 == 0) {
            each.hidden.weight().mutable_grad().reset();
          }
        }
        double norm = torch.clip_grad_norm_(expected.module.parameters(), 0.5);
        theirs.step();
        ours.step();
        assertThat(model.weights()).containsExactly(expected.weights(), within(1e-5f));
        assertThat(ours.report().gradientNorm()).isCloseTo(norm, within(1e-5));
      }
    }
  }

  @ParameterizedTest
  @ValueSource(booleans = {false, true})
  void followsAdagradOnASparseEmbedding(boolean zeroesItself) {
    torch.manual_seed(0);
    Tensor expected = torch.randn(10, 4).requires_grad_();
    Tensor table = expected.detach().clone().requires_grad_();
    try (Adagrad theirs = new Adagrad(new TensorVector(expected), new AdagradOptions(0.1));
        TorchOptimizer ours =
            TorchOptimizer.builder(Map.of("table", table))
                .addSparse(Rule.adagrad(0.1), (name, _) -> name.equals("table"))
                .stages(
                    b -> {
                      if (zeroesItself) {
                        b.zeroGradients();
                      }
                    })
                .build()) {
      assertThatThrownBy(ours::step).hasMessageContaining("No parameter has a gradient");
      for (long i = 0; i < 5; i++) {
        Tensor rows = Tensor.create(new long[] {i, 7, i, 9}).narrow(0, 0, 4 - i % 2);
        torch.embedding(expected, rows, -1, false, true).sin().sum().backward();
        torch.embedding(table, rows, -1, false, true).sin().sum().backward();
        theirs.step();
        theirs.zero_grad(true);
        ours.step();
        assertThat(table.grad().defined()).isNotEqualTo(zeroesItself);
        table.mutable_grad().reset();
        assertThat(Model.floats(table)).containsExactly(Model.floats(expected), within(1e-6f));
      }
    }
  }

  private static Arguments twin(Rule rule, Stock stock) {
    return arguments(rule, stock);
  }

  private static SGDOptions momentum(boolean nesterov) {
    SGDOptions options = new SGDOptions(0.1);
    options.momentum().put(0.9);
    options.nesterov().put(nesterov);
    return options;
  }
}
