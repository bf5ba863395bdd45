package dev.descent.dl4j;

import dev.descent.Stages;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;

/**
 * Records in a network's configuration the stages that only {@link FusedTraining} applies, so that
 * a copy of the network cannot train without them in silence.
 */
final class FusedStages {
  private static final System.Logger LOG = System.getLogger(FusedTraining.class.getName());

  private FusedStages() {}

  /** Marks each variable's updater, and logs stages of a restored network that are now left out. */
  static void noteAttached(List<Variable> variables, Stages stages) {
    List<String> names = describe(stages);
    List<String> lost =
        variables.stream()
            .map(variable -> variable.updater().missingStages())
            .filter(Objects::nonNull)
            .flatMap(earlier -> List.of(earlier.split(", ", -1)).stream())
            .filter(name -> !names.contains(name))
            .distinct()
            .toList();
    if (!lost.isEmpty()) {
      LOG.log(
          System.Logger.Level.WARNING,
          "The network was trained with the stages {0}, which DL4J does not save and attach was not given",
          lost);
    }
    String joined = names.isEmpty() ? null : String.join(", ", names);
    variables.forEach(variable -> variable.updater().noteAttached(joined));
  }

  /** Names the stages that change what a step does to the weights. */
  private static List<String> describe(Stages stages) {
    List<String> names = new ArrayList<>();
    if (stages.scalesGradients()) {
      names.add("gradientScale(" + stages.gradientScale() + ")");
    }
    if (stages.clipsValue()) {
      names.add("clipValue(" + stages.clipValue() + ")");
    }
    if (stages.clipsNorm()) {
      names.add("clipNorm(" + stages.clipNorm() + ")");
    }
    if (!stages.schedule().equals(Stages.NONE.schedule())) {
      names.add("a schedule");
    }
    return names;
  }
}
