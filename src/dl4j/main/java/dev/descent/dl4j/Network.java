package dev.descent.dl4j;

import java.lang.reflect.Field;
import java.util.ArrayList;
import java.util.Collection;
import java.util.List;
import org.deeplearning4j.nn.api.Layer;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.api.Trainable;
import org.deeplearning4j.nn.conf.graph.LayerVertex;
import org.deeplearning4j.nn.gradient.Gradient;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.graph.vertex.GraphVertex;
import org.deeplearning4j.nn.graph.vertex.impl.FrozenVertex;
import org.deeplearning4j.nn.layers.FrozenLayer;
import org.deeplearning4j.nn.layers.FrozenLayerWithBackprop;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.nn.updater.BaseMultiLayerUpdater;
import org.deeplearning4j.nn.updater.MultiLayerUpdater;
import org.deeplearning4j.nn.updater.graph.ComputationGraphUpdater;
import org.deeplearning4j.nn.workspace.LayerWorkspaceMgr;
import org.deeplearning4j.optimize.Solver;
import org.deeplearning4j.optimize.api.TrainingListener;
import org.deeplearning4j.optimize.solvers.BaseOptimizer;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.ndarray.INDArray;

/**
 * A MultiLayerNetwork or a ComputationGraph, which have most methods but no interface in common.
 */
record Network(Model model) {
  /**
   * A layer or a vertex with parameters.
   *
   * @param index its place among the network's layers or vertices
   * @param name the prefix of its keys in {@code paramTable()}
   * @param layer without any wrapper that freezes it
   * @param asConfigured as a restored network has it: frozen only if the configuration says so
   */
  record Part(int index, String name, Trainable layer, Trainable asConfigured) {
    static Part of(int index, String name, Trainable wrapped, @Nullable Object configuration) {
      Trainable layer = unwrap(wrapped);
      boolean frozen =
          configuration instanceof org.deeplearning4j.nn.conf.layers.misc.FrozenLayer
              || configuration instanceof org.deeplearning4j.nn.conf.graph.FrozenVertex;
      return new Part(
          index, name, layer, frozen && layer instanceof Layer l ? new FrozenLayer(l) : layer);
    }

    private static Trainable unwrap(Trainable layer) {
      return switch (layer) {
        case FrozenLayer frozen -> unwrap(frozen.getInsideLayer());
        case FrozenLayerWithBackprop frozen -> unwrap(frozen.getInsideLayer());
        case GraphVertex vertex when vertex.hasLayer() -> unwrap(vertex.getLayer());
        default -> layer;
      };
    }
  }

  /** Returns the parts in the order of the flat parameter view. */
  List<Part> parts() {
    List<Part> parts = new ArrayList<>();
    if (model instanceof ComputationGraph graph) {
      for (int index : graph.topologicalSortOrder()) {
        GraphVertex vertex = graph.getVertices()[index];
        Object configured = graph.getConfiguration().getVertices().get(vertex.getVertexName());
        Object layer =
            configured instanceof LayerVertex v ? v.getLayerConf().getLayer() : configured;
        if (vertex.numParams() > 0) {
          parts.add(Part.of(index, vertex.getVertexName(), vertex, layer));
        }
      }
      return parts;
    }
    for (int i = 0; i < sequential().getnLayers(); i++) {
      Object configured = sequential().getLayerWiseConfigurations().getConf(i).getLayer();
      if (sequential().getLayer(i).numParams() > 0) {
        parts.add(Part.of(i, String.valueOf(i), sequential().getLayer(i), configured));
      }
    }
    return parts;
  }

  /** Returns whether each layer or vertex is frozen now, by {@link Part#index}. */
  boolean[] frozen() {
    Trainable[] layers =
        model instanceof ComputationGraph g ? g.getVertices() : sequential().getLayers();
    boolean[] frozen = new boolean[layers.length];
    boolean reached = true; // A MultiLayerNetwork's backpropagation stops at a FrozenLayer.
    for (int i = layers.length - 1; i >= 0; i--) {
      reached &= !(layers[i] instanceof FrozenLayer);
      frozen[i] = !reached || isFrozen(layers[i]);
    }
    return frozen;
  }

  Collection<TrainingListener> listeners() {
    return model instanceof ComputationGraph g ? g.getListeners() : sequential().getListeners();
  }

  boolean hasInput() {
    return model instanceof ComputationGraph g
        ? g.getInputs() != null && g.getInput(0) != null
        : sequential().getInput() != null;
  }

  INDArray gradients() {
    if (model.getGradientsViewArray() == null) {
      if (model instanceof ComputationGraph graph) {
        graph.initGradientsView();
      } else {
        sequential().initGradientsView();
      }
    }
    return model.getGradientsViewArray();
  }

  int iteration() {
    return BaseOptimizer.getIterationCount(model);
  }

  int epoch() {
    return BaseOptimizer.getEpochCount(model);
  }

  void setEpoch(int epoch) {
    if (model instanceof ComputationGraph graph) {
      graph.getConfiguration().setEpochCount(epoch);
    } else {
      sequential().setEpochCount(epoch);
    }
  }

  /** Returns DL4J's updater, which owns the state view, or null if it has made none yet. */
  @Nullable BaseMultiLayerUpdater<?> updater() {
    return model instanceof ComputationGraph g
        ? g.getUpdater(false)
        : (BaseMultiLayerUpdater<?>) sequential().getUpdater(false);
  }

  void setUpdater(@Nullable BaseMultiLayerUpdater<?> updater) {
    if (model instanceof ComputationGraph graph) {
      graph.setUpdater((ComputationGraphUpdater) updater);
    } else {
      sequential().setUpdater(updater);
    }
  }

  /** Returns a new updater with state for the given layers, which never moves a frozen one. */
  BaseMultiLayerUpdater<?> newUpdater(Trainable[] layers) {
    List<Part> parts = parts();
    if (model instanceof ComputationGraph graph) {
      return new ComputationGraphUpdater(graph) {
        @Override
        protected Trainable[] getOrderedLayers() {
          return layers;
        }

        @Override
        public synchronized void update(Gradient g, int t, int epoch, int n, LayerWorkspaceMgr w) {
          super.update(g, t, epoch, n, w);
          clearFrozenUpdates(parts);
        }
      };
    }
    return new MultiLayerUpdater(sequential()) {
      @Override
      protected Trainable[] getOrderedLayers() {
        return layers;
      }

      @Override
      public synchronized void update(Gradient g, int t, int epoch, int n, LayerWorkspaceMgr w) {
        super.update(g, t, epoch, n, w);
        clearFrozenUpdates(parts);
      }
    };
  }

  /**
   * Uses reflection, since none of DL4J's public hooks can replace its own pass over the weights.
   */
  void setSolver(@Nullable Solver solver) {
    Class<?> type =
        model instanceof ComputationGraph ? ComputationGraph.class : MultiLayerNetwork.class;
    try {
      Field field = type.getDeclaredField("solver");
      field.setAccessible(true);
      field.set(model, solver);
    } catch (ReflectiveOperationException e) {
      throw new LinkageError("FusedTraining is written for DL4J 1.0.0-M2.1", e);
    }
  }

  private MultiLayerNetwork sequential() {
    return (MultiLayerNetwork) model;
  }

  /**
   * Zeroes the updates of frozen layers. DL4J writes updates to the gradient view, and then
   * subtracts that from the weights.
   */
  private void clearFrozenUpdates(List<Part> parts) {
    boolean[] frozen = frozen();
    for (Part part : parts) {
      if (frozen[part.index()] && !(part.asConfigured() instanceof FrozenLayer)) {
        part.layer().getGradientsViewArray().assign(0);
      }
    }
  }

  private static boolean isFrozen(Trainable layer) {
    return layer instanceof FrozenLayer
        || layer instanceof FrozenLayerWithBackprop
        || layer instanceof FrozenVertex
        || (layer instanceof GraphVertex vertex
            && vertex.hasLayer()
            && isFrozen(vertex.getLayer()));
  }
}
