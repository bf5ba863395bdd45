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

/** What DL4J's two kinds of network have in common, but share no interface for. */
sealed interface Network {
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

  Model model();

  /** Returns the parts in the order of the flat parameter view. */
  List<Part> parts();

  /** Returns whether each layer or vertex is frozen now, by {@link Part#index}. */
  boolean[] frozen();

  Collection<TrainingListener> listeners();

  boolean hasInput();

  void initGradients();

  /** Returns DL4J's updater, which owns the state view, or null if it has made none yet. */
  @Nullable BaseMultiLayerUpdater<?> updater();

  void setUpdater(@Nullable BaseMultiLayerUpdater<?> updater);

  /** Returns a new updater with state for the given layers, which never moves a frozen one. */
  BaseMultiLayerUpdater<?> newUpdater(Trainable[] layers);

  default INDArray gradients() {
    if (model().getGradientsViewArray() == null) {
      initGradients();
    }
    return model().getGradientsViewArray();
  }

  default int iteration() {
    return BaseOptimizer.getIterationCount(model());
  }

  default int epoch() {
    return BaseOptimizer.getEpochCount(model());
  }

  /** DL4J's public hooks all leave its own pass over the weights in place. */
  default void setSolver(@Nullable Solver solver) {
    Class<?> type = this instanceof Graph ? ComputationGraph.class : MultiLayerNetwork.class;
    try {
      Field field = type.getDeclaredField("solver");
      field.setAccessible(true);
      field.set(model(), solver);
    } catch (ReflectiveOperationException e) {
      throw new LinkageError("FusedTraining is written for DL4J 1.0.0-M2.1", e);
    }
  }

  /** DL4J's update leaves in the gradient view what is then subtracted from the weights. */
  private static void clearFrozenUpdates(Network network, List<Part> parts) {
    boolean[] frozen = network.frozen();
    for (Part part : parts) {
      if (frozen[part.index()] && !(part.asConfigured() instanceof FrozenLayer)) {
        part.layer().getGradientsViewArray().assign(0);
      }
    }
  }

  private static boolean isFrozen(@Nullable Object layer) {
    return layer instanceof FrozenLayer
        || layer instanceof FrozenLayerWithBackprop
        || layer instanceof FrozenVertex;
  }

  record Sequential(MultiLayerNetwork model) implements Network {
    @Override
    public List<Part> parts() {
      List<Part> parts = new ArrayList<>();
      for (int i = 0; i < model.getnLayers(); i++) {
        if (model.getLayer(i).numParams() > 0) {
          Object configuration = model.getLayerWiseConfigurations().getConf(i).getLayer();
          parts.add(Part.of(i, String.valueOf(i), model.getLayer(i), configuration));
        }
      }
      return parts;
    }

    @Override
    public boolean[] frozen() {
      Layer[] layers = model.getLayers();
      boolean[] frozen = new boolean[layers.length];
      boolean reached = true; // Backpropagation stops at a FrozenLayer.
      for (int i = layers.length - 1; i >= 0; i--) {
        reached &= !(layers[i] instanceof FrozenLayer);
        frozen[i] = !reached || isFrozen(layers[i]);
      }
      return frozen;
    }

    @Override
    public Collection<TrainingListener> listeners() {
      return model.getListeners();
    }

    @Override
    public boolean hasInput() {
      return model.getInput() != null;
    }

    @Override
    public void initGradients() {
      model.initGradientsView();
    }

    @Override
    public @Nullable BaseMultiLayerUpdater<?> updater() {
      return (BaseMultiLayerUpdater<?>) model.getUpdater(false);
    }

    @Override
    public void setUpdater(@Nullable BaseMultiLayerUpdater<?> updater) {
      model.setUpdater(updater);
    }

    @Override
    public BaseMultiLayerUpdater<?> newUpdater(Trainable[] layers) {
      List<Part> parts = parts();
      return new MultiLayerUpdater(model) {
        @Override
        protected Trainable[] getOrderedLayers() {
          return layers;
        }

        @Override
        public synchronized void update(
            Gradient gradient, int iteration, int epoch, int size, LayerWorkspaceMgr workspaces) {
          super.update(gradient, iteration, epoch, size, workspaces);
          clearFrozenUpdates(Sequential.this, parts);
        }
      };
    }
  }

  record Graph(ComputationGraph model) implements Network {
    @Override
    public List<Part> parts() {
      List<Part> parts = new ArrayList<>();
      for (int index : model.topologicalSortOrder()) {
        GraphVertex vertex = model.getVertices()[index];
        if (vertex.numParams() > 0) {
          String name = vertex.getVertexName();
          Object configured = model.getConfiguration().getVertices().get(name);
          Object layer = configured instanceof LayerVertex v ? v.getLayerConf().getLayer() : null;
          parts.add(Part.of(index, name, vertex, layer == null ? configured : layer));
        }
      }
      return parts;
    }

    @Override
    public boolean[] frozen() {
      GraphVertex[] vertices = model.getVertices();
      boolean[] frozen = new boolean[vertices.length];
      for (int i = 0; i < vertices.length; i++) {
        GraphVertex vertex = vertices[i];
        frozen[i] = isFrozen(vertex) || (vertex.hasLayer() && isFrozen(vertex.getLayer()));
      }
      return frozen;
    }

    @Override
    public Collection<TrainingListener> listeners() {
      return model.getListeners();
    }

    @Override
    public boolean hasInput() {
      return model.getInputs() != null && model.getInput(0) != null;
    }

    @Override
    public void initGradients() {
      model.initGradientsView();
    }

    @Override
    public @Nullable BaseMultiLayerUpdater<?> updater() {
      return model.getUpdater(false);
    }

    @Override
    public void setUpdater(@Nullable BaseMultiLayerUpdater<?> updater) {
      model.setUpdater((ComputationGraphUpdater) updater);
    }

    @Override
    public BaseMultiLayerUpdater<?> newUpdater(Trainable[] layers) {
      List<Part> parts = parts();
      return new ComputationGraphUpdater(model) {
        @Override
        protected Trainable[] getOrderedLayers() {
          return layers;
        }

        @Override
        public synchronized void update(
            Gradient gradient, int iteration, int epoch, int size, LayerWorkspaceMgr workspaces) {
          super.update(gradient, iteration, epoch, size, workspaces);
          clearFrozenUpdates(Graph.this, parts);
        }
      };
    }
  }
}
