package dev.descent.adapter;

import dev.descent.Stages;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;

/**
 * A framework with one of Descent's front ends, as {@link FrontEndContract} drives it. The model
 * has the fp32 matrices {@link #NAMES}, each of 64 by 64, which start from the same values in every
 * instance. Its gradients come from the framework's own backward pass, where that can give chosen
 * values.
 */
public interface FrontEnd extends AutoCloseable {
  List<String> NAMES = List.of("a", "b", "c");
  int SIDE = 64;

  /** What a framework, or a route into it, may not offer. */
  enum Feature {
    /** A backward pass that reaches only some parameters. */
    UNREACHED,
    TIES,
    /** Names, and so groups, and everything that spans the model: norm, report, checkpoints. */
    WHOLE_MODEL,
    LOSS_SCALING,
    /** State that is allocated when a parameter first trains. */
    LATE_STATE
  }

  /** Makes "b" a second name of the tensor "a". Called before {@link #start}. */
  void tie();

  /**
   * Builds the optimizer, with gradients that are zeroed by each step.
   *
   * @param groups the last is the default group. Their tests are on {@link #NAMES}
   */
  ModelControls start(List<ParameterGroup> groups, Consumer<Stages.Builder> stages);

  /** Returns the framework's own name for one of {@link #NAMES}. */
  default String nameOf(String name) {
    return name;
  }

  /** Returns the front end's own number for a group that was given to {@link #start}. */
  default int groupNumber(int group) {
    return group;
  }

  void setFrozen(String name, boolean frozen);

  /**
   * Runs a backward pass that gives exactly these gradients, in the order of the elements in
   * memory. Those of frozen parameters are ignored, and the parameters left out are not reached.
   */
  void backward(Map<String, float[]> gradients);

  void step();

  float[] weights(String name);

  @Override
  void close();
}
