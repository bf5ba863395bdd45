package dev.descent.cli.train;

import static dev.descent.cli.options.EnumConverter.spell;

import dev.descent.Device;
import dev.descent.LossScaling;
import dev.descent.Muon;
import dev.descent.Optimizer;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Schedule;
import dev.descent.Storage;
import dev.descent.cli.options.Precision;
import dev.descent.cli.options.RuleName;
import dev.descent.cli.options.ScheduleName;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;
import picocli.CommandLine;
import picocli.CommandLine.Option;
import picocli.CommandLine.ParameterException;

/** The flags that decide what a run computes, and the optimizer that they describe. */
final class TrainOptions {
  @Option(
      names = "--rule",
      paramLabel = "RULE",
      completionCandidates = RuleName.Candidates.class,
      description = "One of ${COMPLETION-CANDIDATES}. Default: ${DEFAULT-VALUE}.")
  private RuleName rule = RuleName.parse("adam");

  @Option(
      names = "--learning-rate",
      paramLabel = "RATE",
      description = "Default: one that suits the rule.")
  private @Nullable Double learningRate;

  @Option(names = "--epochs", paramLabel = "N", description = "Default: ${DEFAULT-VALUE}.")
  int epochs = 30;

  @Option(
      names = "--hidden",
      paramLabel = "N",
      description = "The width of the hidden layer. Default: ${DEFAULT-VALUE}.")
  int hidden = 256;

  @Option(
      names = "--seed",
      paramLabel = "N",
      description = "For the first weights, the order of the images and rounding. Default: 0.")
  long seed;

  @Option(
      names = "--precision",
      paramLabel = "TYPE",
      description = "Of weights and gradients: fp32 (default), bf16, or fp16 with loss scaling.")
  Precision precision = Precision.FP32;

  @Option(
      names = "--storage",
      paramLabel = "KIND",
      description = "Of the optimizer's state: full (default), bf16 or compact.")
  private Storage storage = Storage.FULL;

  @Option(
      names = "--clip",
      paramLabel = "NORM",
      description = "Clip the gradients to this global norm.")
  private @Nullable Double clip;

  @Option(
      names = "--schedule",
      paramLabel = "NAME",
      description = "constant (default), warmup, linear, cosine, step, exponential or wsd.")
  private ScheduleName schedule = ScheduleName.CONSTANT;

  void check(CommandLine command) {
    requirePositive(command, "--learning-rate", learningRate);
    requirePositive(command, "--epochs", epochs);
    requirePositive(command, "--hidden", hidden);
    requirePositive(command, "--clip", clip);
  }

  /** Takes the classifier's parameters, of which the first is the hidden layer's matrix. */
  Optimizer optimizer(Device device, List<Parameter> parameters, long stepsInEpoch) {
    if (schedule != ScheduleName.CONSTANT && stepsInEpoch * epochs > Schedule.MAX_STEPS) {
      throw new IllegalArgumentException(
          "--epochs %d makes %,d steps, and a --schedule can have at most %,d"
              .formatted(epochs, stepsInEpoch * epochs, Schedule.MAX_STEPS));
    }
    Optimizer.Builder builder =
        Optimizer.builder(device)
            .storage(storage)
            .seed(seed)
            .schedule(schedule.over(stepsInEpoch * epochs));
    Rule chosen = rule.rule().withLearningRate(rate());
    if (chosen instanceof Muon) {
      // Muon is meant for hidden matrices. The output layer and the biases go to AdamW.
      builder.add(chosen, parameters.subList(0, 1));
      builder.add(Rule.adamW(rate()), parameters.subList(1, parameters.size()));
    } else {
      builder.add(chosen, parameters);
    }
    if (clip != null) {
      builder.clipNorm(clip);
    }
    if (precision == Precision.FP16) {
      builder.lossScaling(LossScaling.dynamic());
    }
    return builder.build();
  }

  /**
   * Returns the flags that a resumed run must repeat. {@code --epochs} matters only with a
   * schedule.
   */
  Map<String, String> settings() {
    Map<String, String> flags = new LinkedHashMap<>();
    flags.put("--rule", rule.toString());
    flags.put("--learning-rate", Double.toString(rate()));
    flags.put("--hidden", Integer.toString(hidden));
    flags.put("--seed", Long.toString(seed));
    flags.put("--precision", spell(precision));
    flags.put("--storage", spell(storage));
    flags.put("--clip", clip == null ? "(none)" : clip.toString());
    String length = schedule == ScheduleName.CONSTANT ? "" : " --epochs " + epochs;
    flags.put("--schedule", spell(schedule) + length);
    return flags;
  }

  @Override
  public String toString() {
    return "%s at %s, %s schedule, %s storage%s"
        .formatted(
            rule, rate(), spell(schedule), spell(storage), clip == null ? "" : ", clip " + clip);
  }

  private double rate() {
    return learningRate == null ? rule.rule().learningRate() : learningRate;
  }

  private static void requirePositive(CommandLine command, String flag, @Nullable Number value) {
    if (value != null && !(value.floatValue() > 0 && Float.isFinite(value.floatValue()))) {
      throw new ParameterException(
          command, "%s is %s; it must be above 0 and finite in fp32".formatted(flag, value));
    }
  }
}
