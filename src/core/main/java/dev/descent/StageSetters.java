package dev.descent;

import dev.descent.internal.settings.Records;
import dev.descent.internal.settings.Require;
import java.util.Objects;
import java.util.function.Consumer;

/**
 * The methods with which every builder sets the {@link Stages} of a step, such as clipping and the
 * schedule. Every stage is off at first.
 *
 * @param <B> the builder's own type, which each method returns
 */
public abstract class StageSetters<B extends StageSetters<B>> {
  private Stages stages;

  /** Starts from some stages. */
  protected StageSetters(Stages stages) {
    this.stages = Objects.requireNonNull(stages, "stages");
  }

  /** Sets the storage of the groups that name none. */
  public B storage(Storage storage) {
    return set("storage", storage);
  }

  /**
   * Gives {@link Storage#FULL} to bf16 vectors of up to 2²⁰ elements, whatever their group's
   * storage. Normalization gains lie near 1, where the rounding noise of a reduced storage
   * outweighs a small update. Every adapter sets this.
   */
  public B keepVectorsFull() {
    return set("keepsVectorsFull", true);
  }

  /**
   * Keeps at most {@code deviceBytes} of the state on the GPU, and the rest in pinned host memory,
   * which each step reads and writes in place. No result changes, and on the CPU nothing does.
   * Working memory, such as Muon's, counts first and always stays on the GPU.
   */
  public B offload(long deviceBytes) {
    return set("offloadAbove", deviceBytes);
  }

  /** Sets the seed of stochastic rounding. */
  public B seed(long seed) {
    return set("seed", seed);
  }

  /** Multiplies each gradient first, such as by 1 / n for the sum of n micro-batches. */
  public B gradientScale(double scale) {
    return set("gradientScale", scale);
  }

  /** Divides each gradient by a loss scale, and {@linkplain #measureNorm measures the norm}. */
  public B lossScaling(LossScaling lossScaling) {
    set("lossScaling", lossScaling);
    return measureNorm();
  }

  /** Limits each element of each gradient to ±{@code limit}. */
  public B clipValue(double limit) {
    Require.positive("clipValue", limit);
    return set("clipValue", limit);
  }

  /**
   * Multiplies all gradients by min(1, {@code maxNorm} / (norm + 1e-6)), and so {@linkplain
   * #measureNorm measures the norm}.
   */
  public B clipNorm(double maxNorm) {
    Require.positive("clipNorm", maxNorm);
    return set("clipNorm", maxNorm);
  }

  /**
   * Takes the global norm of the gradients before each step, at the cost of reading them twice. The
   * report then has the norm, and a step with a gradient that is not finite is skipped whole.
   */
  public B measureNorm() {
    return set("measuresNorm", true);
  }

  /** {@linkplain #measureNorm Measures the norm}, and lets a hook sum it over several ranks. */
  public B reduceNorm(NormReducer reducer) {
    return set("normReducer", Objects.requireNonNull(reducer, "reducer"));
  }

  /** Multiplies every group's learning rate by a schedule. */
  public B schedule(Schedule schedule) {
    return set("schedule", schedule);
  }

  /** Sets the gradients to zero in each step, skipped or not. */
  public B zeroGradients() {
    return set("zeroesGradients", true);
  }

  /**
   * Keeps an fp32 average of each weight: after each step, average += (1 − {@code decay}) × (weight
   * − average). It starts from the weight that the first step finds. Sparse tables are left out.
   */
  public B averageWeights(double decay) {
    Require.belowOne("decay", decay);
    set("averageDecay", decay);
    return set("debiasesAverage", false);
  }

  /**
   * As {@link #averageWeights}, but the starting weight has no share in the average. A parameter's
   * step t moves it by (1 − {@code decay}) / (1 − {@code decay}ᵗ) of the way.
   */
  public B averageWeightsDebiased(double decay) {
    averageWeights(decay);
    return set("debiasesAverage", true);
  }

  /**
   * Makes the update also sum each parameter's squared gradient, weight and change, for {@link
   * OptimizerControls#parameterReports}. Sparse tables are left out.
   */
  public B measureParameters() {
    return set("measuresParameters", true);
  }

  /** Makes several settings at once, as in {@code stages(s -> s.clipNorm(1).zeroGradients())}. */
  public B stages(Consumer<Stages.Builder> settings) {
    stages = stages.with(settings);
    return self();
  }

  /** Returns the stages as they are set so far. */
  protected final Stages stages() {
    return stages;
  }

  /** Returns this builder. */
  @SuppressWarnings("unchecked") // Each subclass gives its own type for B.
  protected final B self() {
    return (B) this;
  }

  private B set(String setting, Object value) {
    stages = Records.with(stages, setting, value);
    return self();
  }
}
