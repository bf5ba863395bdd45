package dev.descent.dl4j;

import dev.descent.Rule;
import dev.descent.RuleDescriptor;
import java.io.Serial;
import java.io.Serializable;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import org.jspecify.annotations.Nullable;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.learning.GradientUpdater;
import org.nd4j.linalg.learning.config.IUpdater;
import org.nd4j.linalg.schedule.ISchedule;
import org.nd4j.shade.jackson.annotation.JsonCreator;
import org.nd4j.shade.jackson.annotation.JsonInclude;
import org.nd4j.shade.jackson.annotation.JsonProperty;

/**
 * A rule as a DL4J updater, for a whole network, a layer or its biases.
 *
 * <pre>{@code
 * new NeuralNetConfiguration.Builder().updater(DescentUpdater.of(Rule.adam(1e-3)))
 * }</pre>
 *
 * <p>Its state lies in DL4J's own state view and its step count is DL4J's iteration count, so
 * {@code ModelSerializer} saves both.
 *
 * <p>DL4J passes an updater only gradients, with neighbouring variables concatenated. Weight decay,
 * LAMB, Muon, Adafactor and 16-bit networks therefore need {@link FusedTraining}; without it,
 * {@code fit} throws before it changes a weight. It also throws in a copy of a network that was
 * trained with stages such as clipping, until the copy is attached too.
 */
public final class DescentUpdater implements IUpdater {
  @Serial private static final long serialVersionUID = 1;

  private transient Rule rule;

  @JsonProperty private @Nullable ISchedule learningRateSchedule;

  /**
   * Names the stages, such as clipping, that the latest {@link FusedTraining} applied. DL4J copies
   * and saves the configuration, so this tells a copy what it lacks.
   */
  @JsonProperty
  @JsonInclude(JsonInclude.Include.NON_NULL)
  private @Nullable String fusedStages;

  /** Whether that FusedTraining was closed, which asks for DL4J's own update. It is never saved. */
  private transient boolean detached;

  private DescentUpdater(Rule rule, @Nullable ISchedule learningRateSchedule) {
    this.rule = Objects.requireNonNull(rule, "rule");
    this.learningRateSchedule = learningRateSchedule;
  }

  /** Returns an updater at the rule's learning rate. */
  public static DescentUpdater of(Rule rule) {
    return new DescentUpdater(rule, null);
  }

  /** Returns an updater whose learning rate is the schedule's value, in place of the rule's. */
  public static DescentUpdater of(Rule rule, ISchedule learningRate) {
    return new DescentUpdater(rule, Objects.requireNonNull(learningRate, "learningRate"));
  }

  @JsonCreator
  static DescentUpdater restore(
      @JsonProperty("rule") String name,
      @JsonProperty("settings") Map<String, Object> settings,
      @JsonProperty("learningRateSchedule") @Nullable ISchedule schedule,
      @JsonProperty("fusedStages") @Nullable String fusedStages) {
    DescentUpdater updater = new DescentUpdater(Rule.of(name, settings), schedule);
    updater.fusedStages = fusedStages;
    return updater;
  }

  /** Returns the rule. */
  public Rule rule() {
    return rule;
  }

  @Override
  public long stateSize(long numParams) {
    return states().size() * numParams;
  }

  @Override
  public GradientUpdater<DescentUpdater> instantiate(@Nullable INDArray view, boolean initialize) {
    BlockUpdater updater = new BlockUpdater(this);
    updater.setStateViewArray(view, new long[0], 'c', initialize);
    return updater;
  }

  @Override
  public GradientUpdater<DescentUpdater> instantiate(
      Map<String, INDArray> state, boolean initialize) {
    BlockUpdater updater = new BlockUpdater(this);
    updater.setState(state, initialize);
    return updater;
  }

  @Override
  public double getLearningRate(int iteration, int epoch) {
    return learningRateSchedule == null
        ? rule.learningRate()
        : learningRateSchedule.valueAt(iteration, epoch);
  }

  @Override
  public boolean hasLearningRate() {
    return true;
  }

  @Override
  public void setLrAndSchedule(double learningRate, @Nullable ISchedule schedule) {
    if (schedule == null) {
      rule = rule.withLearningRate(learningRate);
    }
    learningRateSchedule = schedule;
  }

  @Override
  public DescentUpdater clone() {
    DescentUpdater copy = new DescentUpdater(rule, learningRateSchedule);
    copy.fusedStages = fusedStages;
    copy.detached = detached;
    return copy;
  }

  @Override
  public boolean equals(@Nullable Object other) {
    return other instanceof DescentUpdater updater
        && rule.equals(updater.rule)
        && Objects.equals(learningRateSchedule, updater.learningRateSchedule);
  }

  @Override
  public int hashCode() {
    return Objects.hash(rule, learningRateSchedule);
  }

  @Override
  public String toString() {
    String scheduled = learningRateSchedule == null ? "" : ", " + learningRateSchedule;
    return "DescentUpdater(" + rule + scheduled + ")";
  }

  /**
   * Returns whether another updater has the very same rule and schedule, by a quick identity check.
   */
  @SuppressWarnings("ReferenceEquality")
  boolean isCopyOf(@Nullable Object other) {
    return other instanceof DescentUpdater updater
        && rule == updater.rule
        && learningRateSchedule == updater.learningRateSchedule;
  }

  void setRule(Rule rule) {
    this.rule = rule;
  }

  /** Returns the stages that training without {@link FusedTraining} would lose, or null. */
  @Nullable String missingStages() {
    return detached ? null : fusedStages;
  }

  void noteAttached(@Nullable String stages) {
    fusedStages = stages;
    detached = false;
  }

  void noteDetached() {
    detached = true;
  }

  boolean hasSchedule() {
    return learningRateSchedule != null;
  }

  /** Returns the rule's states, in their order in DL4J's view. */
  List<RuleDescriptor.State> states() {
    return rule.descriptor().states();
  }

  @JsonProperty("rule")
  String ruleName() {
    return rule.name();
  }

  @JsonProperty("settings")
  Map<String, Object> settings() {
    return rule.settings();
  }

  @Serial
  private Object writeReplace() {
    return new Serialized(ruleName(), settings(), learningRateSchedule, fusedStages);
  }

  /** Rules are not {@link Serializable}, and DL4J on Spark ships its configurations that way. */
  private record Serialized(
      String name,
      Map<String, Object> settings,
      @Nullable ISchedule schedule,
      @Nullable String fusedStages)
      implements Serializable {
    @Serial
    private Object readResolve() {
      return restore(name, settings, schedule, fusedStages);
    }
  }
}
