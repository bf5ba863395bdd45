package dev.descent.dl4j;

import static dev.descent.adapter.FrontEnd.NAMES;
import static dev.descent.adapter.FrontEnd.SIDE;

import dev.descent.Device;
import dev.descent.Stages;
import dev.descent.adapter.FrontEnd;
import dev.descent.adapter.FrontEnd.Feature;
import dev.descent.adapter.FrontEndContract;
import dev.descent.adapter.ParameterGroup;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.function.Consumer;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.conf.layers.BaseLayer;
import org.deeplearning4j.nn.conf.layers.OutputLayer;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;

/** The contract of the front ends for {@link FusedTraining}, on the GPU if ND4J works on one. */
abstract class Dl4jFrontEndContract extends FrontEndContract {
  @Override
  protected Device openDevice() {
    return Nd4jMemory.openDevice();
  }

  /** DL4J reaches every layer, has no ties, and allocates its whole state view at once. */
  @Override
  protected Set<Feature> missing() {
    return Set.of(Feature.UNREACHED, Feature.TIES, Feature.LOSS_SCALING, Feature.LATE_STATE);
  }

  /** Three square layers without biases. */
  abstract static class Dl4jFrontEnd implements FrontEnd {
    final BaseLayer[] layers = {
      Fixtures.dense(SIDE, SIDE).hasBias(false).build(),
      Fixtures.dense(SIDE, SIDE).hasBias(false).build(),
      new OutputLayer.Builder(LossFunction.MSE).nIn(SIDE).nOut(SIDE).hasBias(false).build()
    };
    FusedTraining training;

    abstract Model model();

    abstract BaseLayer configuration(String name);

    abstract FusedTraining.Builder builder();

    @Override
    public void tie() {
      throw new UnsupportedOperationException("DL4J has no tied weights");
    }

    @Override
    public FusedTraining start(List<ParameterGroup> groups, Consumer<Stages.Builder> stages) {
      for (String name : NAMES) {
        ParameterGroup group = groups.get(ParameterGroup.indexOf(groups, name));
        configuration(name).setIUpdater(DescentUpdater.of(group.rule()));
      }
      FusedTraining.Builder builder =
          builder().stages(stages).stages(Stages.Builder::zeroGradients);
      for (ParameterGroup group : groups.subList(0, groups.size() - 1)) {
        List<String> names = NAMES.stream().filter(group.names()).map(this::nameOf).toList();
        builder.storage(names::contains, group.storage());
      }
      training = builder.attach();
      return training;
    }

    @Override
    public float[] weights(String name) {
      return Fixtures.floats(within(model().params(), name));
    }

    @Override
    public void close() {
      if (training != null) {
        training.close();
      }
    }

    void overwriteGradients(Map<String, float[]> gradients) {
      gradients.forEach(
          (name, values) ->
              within(model().getGradientsViewArray(), name).assign(Nd4j.createFromArray(values)));
    }

    private static INDArray within(INDArray flat, String name) {
      return Nd4jMemory.range(flat, (long) NAMES.indexOf(name) * SIDE * SIDE, SIDE * SIDE);
    }
  }
}
