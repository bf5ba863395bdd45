package dev.descent.cli.check;

import static dev.descent.cli.options.EnumConverter.spell;

import dev.descent.Device;
import dev.descent.NonFiniteException;
import dev.descent.cli.options.RuleName;
import java.io.PrintWriter;
import java.util.ArrayList;
import java.util.List;

/** The table of differences between one GPU and the CPU, printed as it is measured. */
final class AgreementTable {
  private final Device cpu;
  private final Device gpu;
  private final PrintWriter out;
  private final List<String> failures = new ArrayList<>();
  private double largest;
  private String largestAt = "every bit is the same";

  AgreementTable(Device cpu, Device gpu, PrintWriter out) {
    this.cpu = cpu;
    this.gpu = gpu;
    this.out = out;
  }

  /** Returns whether every rule is within its tolerance in every mode. */
  boolean check(List<RuleName> rules) {
    out.printf("%n%s against the CPU, as a share of the largest move:%n%-10s", gpu, "rule");
    for (CheckMode mode : CheckMode.values()) {
      out.printf("%10s", spell(mode));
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
    for (CheckMode mode : CheckMode.values()) {
      AgreementCase testCase = new AgreementCase(rule.rule(), mode);
      double difference = measure(testCase);
      boolean agrees = difference <= testCase.tolerance();
      out.printf("%10s", (agrees ? "" : "!") + format(difference));
      String name = rule + " " + spell(mode);
      if (!agrees) {
        failures.add(name);
      }
      if (Double.compare(difference, largest) > 0) {
        largest = difference;
        largestAt = "%s, where the limit is %.0e".formatted(name, testCase.tolerance());
      }
    }
    out.println();
  }

  private double measure(AgreementCase testCase) {
    List<float[]> expected = testCase.run(cpu);
    try {
      return AgreementCase.difference(expected, testCase.run(gpu));
    } catch (NonFiniteException onlyOnTheGpu) {
      return Double.NaN;
    }
  }

  private static String format(double difference) {
    return difference == 0 ? "0" : "%.1e".formatted(difference);
  }
}
