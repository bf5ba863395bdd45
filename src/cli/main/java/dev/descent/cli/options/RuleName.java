package dev.descent.cli.options;

import dev.descent.Muon;
import dev.descent.Rprop;
import dev.descent.Rule;
import java.util.Iterator;
import java.util.List;
import java.util.Locale;
import picocli.CommandLine.TypeConversionException;

/** A rule as {@code --rule} names it, at a rate that trains the classifier well. */
public record RuleName(Rule rule) {
  /** Returns every rule. */
  public static List<RuleName> all() {
    return Rule.all().stream().map(RuleName::adjusted).map(RuleName::new).toList();
  }

  /** Reads a name in any case. */
  public static RuleName parse(String word) {
    return all().stream()
        .filter(name -> name.toString().equalsIgnoreCase(word))
        .findFirst()
        .orElseThrow(
            () ->
                new TypeConversionException(
                    "expected one of %s, not '%s'"
                        .formatted(String.join(", ", new Candidates()), word)));
  }

  @Override
  public String toString() {
    return rule.name().toLowerCase(Locale.ROOT);
  }

  private static Rule adjusted(Rule rule) {
    return switch (rule) {
      // With this adjustment one rate serves both Muon and the AdamW that goes with it.
      case Muon muon -> muon.withRateAdjustment(Muon.RateAdjustment.MATCH_RMS_ADAMW);
      // Minibatches flip signs so often that the default limits let the steps vanish.
      case Rprop rprop -> rprop.withStepLimits(0.0005, 0.01);
      default -> rule;
    };
  }

  /** The names, for a flag's help. */
  public static final class Candidates implements Iterable<String> {
    @Override
    public Iterator<String> iterator() {
      return all().stream().map(RuleName::toString).iterator();
    }
  }
}
