package dev.descent.cli.check;

import static dev.descent.cli.options.Choices.spell;

import dev.descent.Device;
import dev.descent.NonFiniteException;
import dev.descent.cli.options.RuleName;
import java.io.PrintWriter;
import java.util.ArrayList;
import java.util.List;

/** The table of differences between one GPU and the CPU, printed as it is measured. */
final class Agreement {
  private final Device cpu;
  private final Device gpu;
  private final PrintWriter out;
  private final List<String> failures = new ArrayList<>();
  private double largest;
  private String largestAt = "every bit is the same";

  Agreement(Device cpu, Device gpu, PrintWriter out) {
    this.cpu = cpu;
    this.gpu = gpu;
    this.out = out;
  }

  /** Returns whether every rule is within its tolerance in every variant. */
  boolean check(List<RuleName> rules) {
    out.printf("%n%s against the CPU, as a share of the largest move:%n%-10s", gpu, "rule");
    for (Variant variant : Variant.values()) {
      out.printf("%10s", spell(variant));
    }
    out.println();
    rules.forEach(this::printRow);
    out.printf("largest difference %s (%s)%n", format(largest), largestAt);
    out.println(
        failures.isEmpty()
            ? gpu + " agrees with the CPU"
            : gpu + " DISAGREES with the CPU: " + String.join(", ", failures));
    return failures.isEmpty();
  }

  private void printRow(RuleName rule) {
    out.printf("%-10s", rule);
    for (Variant variant : Variant.values()) {
      Trial trial = new Trial(rule.rule(), variant);
      double difference = measure(trial);
      boolean agrees = difference <= trial.tolerance();
      out.printf("%10s", (agrees ? "" : "!") + format(difference));
      String name = rule + " " + spell(variant);
      if (!agrees) {
        failures.add(name);
      }
      if (Double.compare(difference, largest) > 0) {
        largest = difference;
        largestAt = "%s, where the limit is %.0e".formatted(name, trial.tolerance());
      }
    }
    out.println();
  }

  private double measure(Trial trial) {
    List<float[]> expected = trial.run(cpu);
    try {
      return Trial.difference(expected, trial.run(gpu));
    } catch (NonFiniteException onlyOnTheGpu) {
      return Double.NaN;
    }
  }

  private static String format(double difference) {
    return difference == 0 ? "0" : "%.1e".formatted(difference);
  }
}
