package dev.descent.dl4j;

import dev.descent.adapter.FrontEnd;
import java.util.Map;
import org.deeplearning4j.nn.api.Layer;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.conf.layers.BaseLayer;
import org.deeplearning4j.nn.layers.FrozenLayerWithBackprop;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.optimize.api.BaseTrainingListener;

/** A {@link MultiLayerNetwork} under {@code fit}, with a listener that chooses its gradients. */
class NetworkFrontEndTest extends Dl4jFrontEndContract {
  @Override
  protected FrontEnd open() {
    return new Sequential();
  }

  private static final class Sequential extends Dl4jFrontEnd {
    private final MultiLayerNetwork network =
        Fixtures.network(Fixtures.base(Fixtures.nesterov()), layers);
    private final Layer[] thawed = network.getLayers().clone();
    private Map<String, float[]> pending;

    Sequential() {
      network.setListeners(
          new BaseTrainingListener() {
            @Override
            public void onGradientCalculation(Model model) {
              overwriteGradients(pending);
              pending = null;
            }
          });
    }

    @Override
    Model model() {
      return network;
    }

    @Override
    BaseLayer configuration(String name) {
      return (BaseLayer) thawed[NAMES.indexOf(name)].conf().getLayer();
    }

    @Override
    FusedTraining.Builder builder() {
      return FusedTraining.builder(network);
    }

    @Override
    public String nameOf(String name) {
      return NAMES.indexOf(name) + "_W";
    }

    @Override
    public void setFrozen(String name, boolean frozen) {
      int index = NAMES.indexOf(name);
      network.getLayers()[index] =
          frozen ? new FrozenLayerWithBackprop(thawed[index]) : thawed[index];
    }

    @Override
    public void backward(Map<String, float[]> gradients) {
      pending = gradients;
    }

    @Override
    public void step() {
      if (pending == null) {
        training.step(1);
      } else {
        network.fit(Fixtures.gaussian(0, 1, SIDE), Fixtures.gaussian(1, 1, SIDE));
      }
    }
  }
}
