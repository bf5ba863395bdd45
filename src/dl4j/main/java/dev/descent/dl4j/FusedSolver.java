package dev.descent.dl4j;

import java.util.Collections;
import java.util.Set;
import java.util.WeakHashMap;
import java.util.function.Consumer;
import java.util.function.Predicate;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.api.OptimizationAlgorithm;
import org.deeplearning4j.nn.api.Updater;
import org.deeplearning4j.nn.conf.stepfunctions.NegativeDefaultStepFunction;
import org.deeplearning4j.nn.conf.stepfunctions.NegativeGradientStepFunction;
import org.deeplearning4j.nn.updater.BaseMultiLayerUpdater;
import org.deeplearning4j.nn.updater.graph.ComputationGraphUpdater;
import org.deeplearning4j.nn.workspace.LayerWorkspaceMgr;
import org.deeplearning4j.optimize.Solver;
import org.deeplearning4j.optimize.api.ConvexOptimizer;
import org.deeplearning4j.optimize.solvers.StochasticGradientDescent;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.ndarray.INDArray;

/** Replaces a network's solver, through which {@code fit} iterates and DL4J reaches its updater. */
final class FusedSolver extends Solver {
  private static final Set<FusedSolver> INSTALLED = Collections.newSetFromMap(new WeakHashMap<>());

  private final Network network;
  private final StateView state;
  private final ConvexOptimizer optimizer;

  FusedSolver(Network network, StateView state, Consumer<LayerWorkspaceMgr> iteration) {
    this.network = network;
    this.state = state;
    optimizer =
        new StochasticGradientDescent(network.model().conf(), null, null, network.model()) {
          @Override
          public boolean optimize(LayerWorkspaceMgr workspaces) {
            iteration.accept(workspaces);
            return true;
          }

          @Override
          public Updater getUpdater(boolean create) {
            return state.updater();
          }

          @Override
          public ComputationGraphUpdater getComputationGraphUpdater(boolean create) {
            return (ComputationGraphUpdater) state.updater();
          }

          @Override
          public void setUpdater(@Nullable Updater updater) {
            state.setUpdater((BaseMultiLayerUpdater<?>) updater);
          }

          @Override
          public void setUpdaterComputationGraph(@Nullable ComputationGraphUpdater updater) {
            state.setUpdater(updater);
          }
        };
  }

  /** Throws unless a fused step can stand in for the network's own iteration. */
  @SuppressWarnings("ReferenceEquality") // Networks with equal weights are equal.
  static void check(Model model) {
    if (anyInstalled(solver -> solver.network.model() == model)) {
      throw new IllegalStateException("The network is already attached to a FusedTraining");
    }
    if (model.params().isEmpty()) {
      throw new IllegalArgumentException("The network has no parameters; call its init() first");
    }
    if (model.conf().getOptimizationAlgo() != OptimizationAlgorithm.STOCHASTIC_GRADIENT_DESCENT) {
      throw new IllegalArgumentException(
          "The network's optimizationAlgo is %s; it must be STOCHASTIC_GRADIENT_DESCENT"
              .formatted(model.conf().getOptimizationAlgo()));
    }
    Object function = model.conf().getStepFunction();
    if (function != null
        && !(function instanceof NegativeGradientStepFunction)
        && !(function instanceof NegativeDefaultStepFunction)) {
      throw new IllegalArgumentException(
          "The network's stepFunction is %s; to climb, use a rule's withMaximize()"
              .formatted(function));
    }
  }

  /**
   * Returns whether a gradient is part of an attached network's. Its updater cannot tell, since
   * networks may share one.
   */
  static boolean isAttached(INDArray gradient) {
    return anyInstalled(solver -> Nd4jMemory.contains(solver.network.gradients(), gradient));
  }

  void install() {
    network.setUpdater(null); // Also gives the network a solver, if clear() has dropped it.
    optimizer.setGradientsAccumulator(network.model().getOptimizer().getGradientsAccumulator());
    network.setSolver(this);
    synchronized (INSTALLED) {
      INSTALLED.add(this);
    }
  }

  /** Gives the network a solver of DL4J's own, with the state as it is now. */
  void uninstall() {
    synchronized (INSTALLED) {
      INSTALLED.remove(this);
    }
    network.setSolver(null);
    network.setUpdater(state.release());
    network.model().getOptimizer().setGradientsAccumulator(optimizer.getGradientsAccumulator());
  }

  @Override
  public ConvexOptimizer getOptimizer() {
    return optimizer;
  }

  private static boolean anyInstalled(Predicate<FusedSolver> test) {
    synchronized (INSTALLED) {
      return INSTALLED.stream().anyMatch(test);
    }
  }
}
