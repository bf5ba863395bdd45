package dev.descent.dl4j;

import static dev.descent.dl4j.Fixtures.IN;
import static dev.descent.dl4j.Fixtures.base;
import static dev.descent.dl4j.Fixtures.batch;
import static dev.descent.dl4j.Fixtures.fit;
import static dev.descent.dl4j.Fixtures.floats;
import static dev.descent.dl4j.Fixtures.gaussian;
import static dev.descent.dl4j.Fixtures.nesterov;
import static dev.descent.dl4j.Fixtures.network;
import static dev.descent.dl4j.Fixtures.output;
import static dev.descent.dl4j.Fixtures.perceptron;
import static dev.descent.dl4j.Fixtures.saveAndRestore;
import static dev.descent.dl4j.Fixtures.weights;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.params.provider.Arguments.arguments;

import dev.descent.Adam;
import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Tensor;
import java.io.IOException;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;
import org.apache.commons.lang3.SerializationUtils;
import org.deeplearning4j.nn.conf.MultiLayerConfiguration;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.Arguments;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.MethodSource;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.GradientUpdater;
import org.nd4j.linalg.schedule.ExponentialSchedule;
import org.nd4j.linalg.schedule.ScheduleType;

class DescentUpdaterTest {
  static List<Rule> rules() {
    return Fixtures.rules();
  }

  static Stream<Rule> elementWise() {
    return rules().stream()
        .filter(rule -> !rule.descriptor().needsWholeTensor() && !rule.descriptor().keepsAverage())
        .map(rule -> rule.withWeightDecay(0))
        .distinct();
  }

  @ParameterizedTest
  @MethodSource("rules")
  void survivesJsonYamlAndJavaSerialization(Rule rule) {
    DescentUpdater updater =
        DescentUpdater.of(rule, new ExponentialSchedule(ScheduleType.EPOCH, 0.1, 0.5));
    MultiLayerConfiguration conf = base(updater).list(output(IN).build()).build();
    assertThat(
            List.of(
                MultiLayerConfiguration.fromJson(conf.toJson()),
                MultiLayerConfiguration.fromYaml(conf.toYaml()),
                SerializationUtils.clone(conf)))
        .extracting(copy -> copy.getConf(0).getLayer().getUpdaterByParam("W"))
        .containsOnly(updater);
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      value = {
        "\"Adam\" | \"Eve\" | The rule is 'Eve'",
        "\"beta1\" : 0.9 | \"beta1\" : 1.5 | beta1",
        "\"beta1\" : 0.9 | \"beta1\" : true | 'beta1' is true",
        "\"beta1\" | \"betaOne\" | betaOne"
      })
  void namesWhatIsWrongWithEditedJson(String good, String bad, String message) {
    String json = base(DescentUpdater.of(Rule.adam(1))).list(output(IN).build()).build().toJson();
    assertThatThrownBy(() -> MultiLayerConfiguration.fromJson(json.replace(good, bad)))
        .hasStackTraceContaining(message);
  }

  @ParameterizedTest
  @MethodSource("elementWise")
  void writesTheUpdateThatTheRuleWouldApply(Rule rule) {
    int size =
        rule instanceof Adam a && a.amsGrad() ? (1 << 19) + 13 : 67; // That is more than one tile.
    DescentUpdater config = DescentUpdater.of(rule);
    long stateSize = config.stateSize(size);
    GradientUpdater<DescentUpdater> updater =
        config.instantiate(stateSize == 0 ? null : Nd4j.valueArrayOf(stateSize, Float.NaN), true);
    INDArray values = gaussian(0, size);
    INDArray gradient = Nd4j.create(DataType.FLOAT, size);
    try (Device device = Device.cpu()) {
      float[] weight = new float[size];
      Tensor reference = device.allocate(DType.F32, size);
      Parameter parameter = new Parameter("w", device.wrap(weight), reference);
      Optimizer optimizer = Optimizer.builder(device).add(rule, List.of(parameter)).build();
      for (int i = 0; i < 3; i++) {
        Arrays.fill(weight, 0);
        reference.copyFrom(floats(gradient.assign(values).addi(i)));
        optimizer.step();
        updater.applyUpdater(gradient, i, 0);
        assertThat(gradient.add(Nd4j.createFromArray(weight)).amaxNumber().floatValue()).isZero();
      }
    }
  }

  @ParameterizedTest
  @MethodSource("elementWise")
  void continuesBitForBitFromASavedModel(Rule rule) throws IOException {
    MultiLayerNetwork original = perceptron(DescentUpdater.of(rule));
    fit(original, 0, 3);
    MultiLayerNetwork restored = saveAndRestore(original);
    fit(original, 3, 6);
    fit(restored, 3, 6);
    assertThat(weights(restored)).isEqualTo(weights(original));
  }

  static Stream<Arguments> needingWeights() {
    return Stream.of(
        arguments(Rule.adamW(0.1), DataType.FLOAT, "AdamW has weight decay 0.01"),
        arguments(Rule.lamb(0.1).withWeightDecay(0), DataType.FLOAT, "Lamb works on one whole"),
        arguments(Rule.muon(0.1).withWeightDecay(0), DataType.FLOAT, "Muon works on one whole"),
        arguments(
            Rule.custom("shrink", 0.1, Map.of(), e -> e.store("m", e.state("m").add(e.weight()))),
            DataType.FLOAT,
            "shrink reads the weights"),
        arguments(Rule.adam(0.1), DataType.FLOAT16, "needs fp32 masters"));
  }

  @ParameterizedTest
  @MethodSource("needingWeights")
  void pointsToTheFusedRoute(Rule rule, DataType type, String reason) {
    MultiLayerNetwork network = perceptron(base(DescentUpdater.of(rule)).dataType(type));
    float[] before = weights(network);
    assertThatThrownBy(() -> network.fit(batch(0)))
        .isInstanceOf(UnsupportedOperationException.class)
        .hasMessageContainingAll(reason, "FusedTraining.attach");
    assertThat(weights(network)).isEqualTo(before);
    assertThat(network.getIterationCount()).isZero();
    assertThat(floats(network.getUpdater().getStateViewArray())).containsOnly(0);
  }

  @Test
  void keepsANaNFromTheWeightsAndTheState() {
    MultiLayerNetwork network = perceptron(DescentUpdater.of(Rule.adam(0.01)));
    float[] before = weights(network);
    DataSet poisoned = batch(0);
    poisoned.getLabels().putScalar(0, Float.NaN);
    assertThatThrownBy(() -> network.fit(poisoned)).isInstanceOf(ArithmeticException.class);
    assertThat(weights(network)).isEqualTo(before);
    fit(network, 1, 3);
    assertThat(weights(network)).doesNotContain(Float.NaN).isNotEqualTo(before);
    assertThat(floats(network.getUpdater().getStateViewArray())).doesNotContain(Float.NaN);
  }

  @Test
  void throwsOnceItsStateIsClosed() {
    MultiLayerNetwork network = perceptron(nesterov());
    fit(network, 0, 1);
    network.getUpdater().getStateViewArray().close();
    assertThatThrownBy(() -> fit(network, 1, 2))
        .isInstanceOf(IllegalStateException.class)
        .hasMessageContaining("closed");
  }
}
