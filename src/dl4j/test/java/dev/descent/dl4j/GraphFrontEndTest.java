package dev.descent.dl4j;

import dev.descent.adapter.FrontEnd;
import java.util.Map;
import org.deeplearning4j.nn.api.Layer;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.conf.layers.BaseLayer;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.graph.vertex.impl.LayerVertex;
import org.deeplearning4j.nn.layers.FrozenLayer;
import org.deeplearning4j.nn.layers.FrozenLayerWithBackprop;

/** A {@link ComputationGraph} in a loop that writes the gradients and calls {@code step}. */
class GraphFrontEndTest extends Dl4jFrontEndContract {
  @Override
  protected FrontEnd open() {
    return new Graph();
  }

  private static final class Graph extends Dl4jFrontEnd {
    private final ComputationGraph graph =
        new ComputationGraph(
            Fixtures.base(Fixtures.nesterov())
                .graphBuilder()
                .addInputs("in")
                .addLayer("a", layers[0], "in")
                .addLayer("b", layers[1], "a")
                .addLayer("c", layers[2], "b")
                .setOutputs("c")
                .build());
    private final Layer[] thawed;

    Graph() {
      graph.init();
      thawed = graph.getLayers().clone();
    }

    @Override
    Model model() {
      return graph;
    }

    @Override
    BaseLayer configuration(String name) {
      return (BaseLayer) thawed[NAMES.indexOf(name)].conf().getLayer();
    }

    @Override
    FusedTraining.Builder builder() {
      return FusedTraining.builder(graph);
    }

    @Override
    public String nameOf(String name) {
      return name + "_W";
    }

    /** DL4J does not let a FrozenLayer wrap the output. */
    @Override
    public void setFrozen(String name, boolean frozen) {
      Layer layer = thawed[NAMES.indexOf(name)];
      if (frozen) {
        layer = name.equals("c") ? new FrozenLayerWithBackprop(layer) : new FrozenLayer(layer);
      }
      ((LayerVertex) graph.getVertex(name)).setLayer(layer);
    }

    @Override
    public void backward(Map<String, float[]> gradients) {
      overwriteGradients(gradients);
    }

    @Override
    public void step() {
      training.step(1);
    }
  }
}
