package dev.descent.benchmarks.djl;

import java.util.Arrays;
import java.util.List;
import java.util.Locale;

/** Prints a table of median times. The routes take turns, so that drift affects them alike. */
public final class Main {
  private Main() {}

  /** Takes the names of workloads, or none for all. */
  public static void main(String[] args) {
    System.setProperty("ai.djl.offline", "true");
    System.setProperty("OPT_OUT_TRACKING", "true");
    System.setProperty("slf4j.internal.verbosity", "ERROR");
    List<String> known = Arrays.stream(Workload.values()).map(Main::nameOf).toList();
    List<String> chosen = args.length == 0 ? known : List.of(args);
    if (!known.containsAll(chosen)) {
      System.err.println("Usage: benchmarks/djl/run [WORKLOAD]..., each one of " + known);
      System.exit(2);
    }
    System.out.println("| Workload | Route | Step, ms | Speed-up | Iteration, ms | Speed-up |");
    System.out.println("| --- | --- | --- | --- | --- | --- |");
    chosen.forEach(name -> time(Workload.valueOf(name.toUpperCase(Locale.ROOT))));
  }

  private static void time(Workload workload) {
    List<Contender> contenders =
        Arrays.stream(Route.values()).map(route -> new Contender(workload, route)).toList();
    Contender stock = contenders.getFirst();
    CoreStep core = new CoreStep(stock.shapes());
    for (int round = -workload.warmUps; round < workload.rounds; round++) {
      for (Contender contender : contenders) {
        contender.iterate(round >= 0);
      }
      core.step(round >= 0);
    }
    for (Contender contender : contenders) {
      System.out.printf(
          Locale.ROOT,
          "| `%s` | %s | %.2f | %.1fx | %.1f | %.2fx |%n",
          nameOf(workload),
          contender.route.label,
          contender.stepMillis(),
          stock.stepMillis() / contender.stepMillis(),
          contender.iterationMillis(),
          stock.iterationMillis() / contender.iterationMillis());
    }
    System.out.printf(
        Locale.ROOT,
        "| `%s` | Core's step alone | %.2f | %.1fx | | |%n",
        nameOf(workload),
        core.millis(),
        stock.stepMillis() / core.millis());
    core.close();
    contenders.forEach(Contender::close);
  }

  private static String nameOf(Workload workload) {
    return workload.name().toLowerCase(Locale.ROOT);
  }
}
