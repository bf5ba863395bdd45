package dev.descent.internal.optimizer;

import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import dev.descent.DType;
import dev.descent.Stages;
import dev.descent.StepReport;
import dev.descent.Tensor;
import dev.descent.internal.device.Allocations;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.Control;
import dev.descent.internal.plan.RunCounters;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.List;
import java.util.function.Supplier;

/** The host's access to the counters and the schedule, which live on the device. Reads wait. */
final class DeviceCounters {
  private final DeviceTensor control;
  private final DeviceTensor schedule;

  DeviceCounters(Allocations memory, Stages stages) {
    double[] factors = new double[(int) stages.schedule().steps() + 1];
    Arrays.setAll(factors, stages.schedule()::factor);
    control = memory.allocate(DType.U8, Control.BYTES);
    schedule = memory.allocate(DType.F64, factors.length);
    schedule.copyFrom(factors);
    reset(stages);
  }

  /** Sets the counters to those of a run that has not begun. */
  void reset(Stages stages) {
    restore(
        new RunCounters(0, 0, 0, 0, stages.seed(), (float) stages.lossScaling().initialScale()));
  }

  Span control() {
    return control.span();
  }

  Span schedule() {
    return schedule.span();
  }

  Tensor lossScale() {
    return control.reinterpret(Control.LOSS_SCALE, DType.F32);
  }

  Tensor squaredNorm() {
    return control.reinterpret(Control.SQUARED_NORM, DType.F64);
  }

  StepReport report(double[] learningRates, Supplier<List<String>> skipCauses) {
    MemorySegment block = readControl();
    boolean skipped = block.get(JAVA_LONG, Control.SKIP_STREAK) > 0;
    double factor = block.get(JAVA_DOUBLE, Control.FACTOR);
    return new StepReport(
        block.get(JAVA_LONG, Control.STEPS),
        block.get(JAVA_LONG, Control.SKIPPED_STEPS),
        skipped,
        Math.sqrt(block.get(JAVA_DOUBLE, Control.SQUARED_NORM)),
        Arrays.stream(learningRates).mapToObj(rate -> rate * factor).toList(),
        block.get(JAVA_FLOAT, Control.USED_LOSS_SCALE),
        skipped ? skipCauses.get() : List.of());
  }

  RunCounters progress() {
    MemorySegment block = readControl();
    return new RunCounters(
        block.get(JAVA_LONG, Control.STEPS),
        block.get(JAVA_LONG, Control.SKIPPED_STEPS),
        block.get(JAVA_LONG, Control.SKIP_STREAK),
        block.get(JAVA_LONG, Control.GOOD_STREAK),
        block.get(JAVA_LONG, Control.SEED),
        block.get(JAVA_FLOAT, Control.LOSS_SCALE));
  }

  void restore(RunCounters progress) {
    MemorySegment block = emptyBlock();
    block.set(JAVA_LONG, Control.STEPS, progress.steps());
    block.set(JAVA_LONG, Control.SKIPPED_STEPS, progress.skippedSteps());
    block.set(JAVA_LONG, Control.SKIP_STREAK, progress.skipStreak());
    block.set(JAVA_LONG, Control.GOOD_STREAK, progress.goodStreak());
    block.set(JAVA_LONG, Control.SEED, progress.seed());
    block.set(JAVA_DOUBLE, Control.SQUARED_NORM, Double.NaN);
    block.set(JAVA_DOUBLE, Control.FACTOR, scheduleFactor(Math.max(0, progress.steps() - 1)));
    block.set(JAVA_FLOAT, Control.LOSS_SCALE, progress.lossScale());
    block.set(JAVA_FLOAT, Control.USED_LOSS_SCALE, progress.lossScale());
    control.copyFrom(0, block);
  }

  private double scheduleFactor(long step) {
    return schedule.slice(Math.min(step, schedule.size() - 1)).toDoubleArray()[0];
  }

  private MemorySegment readControl() {
    MemorySegment block = emptyBlock();
    control.copyTo(0, block);
    return block;
  }

  private static MemorySegment emptyBlock() {
    return MemorySegment.ofArray(new long[(int) (Control.BYTES / Long.BYTES)]);
  }
}
