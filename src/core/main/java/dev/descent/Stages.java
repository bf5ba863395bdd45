package dev.descent;

import dev.descent.internal.settings.Require;
import java.util.Objects;
import java.util.function.Consumer;
import org.jspecify.annotations.Nullable;

/**
 * Everything that a builder sets besides the groups. Each component is described at the method of
 * {@link StageSetters} with the same name.
 *
 * <p>Make one with {@code Stages.NONE.with(...)}. Later versions add components, so do not call the
 * constructor or match the record with a pattern.
 *
 * @param clipValue infinite when off
 * @param clipNorm infinite when off
 * @param measuresNorm whether the global norm is taken first, so that a bad step can be skipped
 * @param averageDecay negative when there is no average
 * @param storage for the groups that name none
 * @param offloadAbove the {@code deviceBytes} of {@code offload}, or {@link Long#MAX_VALUE} when
 *     off
 */
public record Stages(
    double gradientScale,
    double clipValue,
    double clipNorm,
    boolean measuresNorm,
    @Nullable NormReducer normReducer,
    LossScaling lossScaling,
    Schedule schedule,
    boolean zeroesGradients,
    double averageDecay,
    boolean debiasesAverage,
    boolean measuresParameters,
    Storage storage,
    boolean keepsVectorsFull,
    long seed,
    long offloadAbove) {
  /** Every stage off, with full storage. */
  public static final Stages NONE =
      new Stages(
          1,
          Double.POSITIVE_INFINITY,
          Double.POSITIVE_INFINITY,
          false,
          null,
          LossScaling.fixed(1),
          Schedule.constant(),
          false,
          -1,
          false,
          false,
          Storage.FULL,
          false,
          0,
          Long.MAX_VALUE);

  /** Checks the settings. */
  public Stages {
    Require.positive("gradientScale", gradientScale);
    Require.that(clipValue > 0, "clipValue", clipValue, "above 0");
    Require.that(clipNorm > 0, "clipNorm", clipNorm, "above 0");
    Require.that(averageDecay < 1, "averageDecay", averageDecay, "below 1");
    Require.between("deviceBytes", offloadAbove, 0, Long.MAX_VALUE);
    Objects.requireNonNull(lossScaling, "lossScaling");
    Objects.requireNonNull(schedule, "schedule");
    Objects.requireNonNull(storage, "storage");
    measuresNorm |=
        Double.isFinite(clipNorm)
            || normReducer != null
            || !lossScaling.equals(LossScaling.fixed(1));
  }

  /**
   * Returns these stages as some calls on a builder change them.
   *
   * <pre>{@code
   * Stages stages = Stages.NONE.with(builder -> builder.clipNorm(1).zeroGradients());
   * }</pre>
   */
  public Stages with(Consumer<Builder> calls) {
    Builder builder = new Builder(this);
    Objects.requireNonNull(calls, "stages").accept(builder);
    return builder.stages();
  }

  /** Returns whether a step multiplies the gradients before anything else. */
  public boolean scalesGradients() {
    return gradientScale != 1 || !lossScaling.equals(LossScaling.fixed(1));
  }

  /** Returns whether each element of a gradient is limited. */
  public boolean clipsValue() {
    return Double.isFinite(clipValue);
  }

  /** Returns whether the gradients are clipped by their global norm. */
  public boolean clipsNorm() {
    return Double.isFinite(clipNorm);
  }

  /** Returns whether state beyond some size is kept in host memory. */
  public boolean offloads() {
    return offloadAbove < Long.MAX_VALUE;
  }

  /** Returns whether an average of the weights is kept. */
  public boolean averages() {
    return averageDecay >= 0;
  }

  /**
   * Checks that no stage needs every gradient before the first update.
   *
   * @param option the caller's name for updating early, for the message
   * @throws IllegalArgumentException naming the stage that takes the global norm
   */
  public void checkAllowsPartialSteps(String option) {
    if (measuresNorm) {
      boolean scalesLoss = !lossScaling.equals(LossScaling.fixed(1));
      String other = normReducer == null ? "measureNorm" : "reduceNorm";
      throw new IllegalArgumentException(
          "%s cannot be used with %s, which needs every gradient before the first update"
              .formatted(option, clipsNorm() ? "clipNorm" : scalesLoss ? "lossScaling" : other));
    }
  }

  /** What {@link #with} and every builder's {@code stages} method pass to their lambda. */
  public static final class Builder extends StageSetters<Builder> {
    private Builder(Stages stages) {
      super(stages);
    }
  }
}
