package dev.descent.benchmarks.solve;

import static java.util.Objects.requireNonNull;

import dev.descent.benchmarks.harness.PythonPeer;
import dev.descent.benchmarks.harness.Result;
import dev.descent.benchmarks.harness.Result.Detail;
import dev.descent.benchmarks.harness.Rounds;
import dev.descent.benchmarks.harness.Series;
import dev.descent.benchmarks.harness.Setup;
import dev.descent.benchmarks.harness.Side;
import dev.descent.benchmarks.harness.Timer;
import java.io.IOException;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.DoubleFunction;

/** The whole fits, and how they are compared with their peers. */
final class Fits {
  static final List<String> NAMES =
      List.of(
          "fit/l1/1000x500/0.3",
          "fit/l1/1000x500/3",
          "fit/l1/5000x5000/0.3",
          "fit/l1/5000x5000/3",
          "fit/l1/50000x200000/0.3",
          "fit/l1/50000x200000/3",
          "fit/l2/1000x500/0.1",
          "fit/l2/1000x500/10",
          "fit/l2/5000x5000/0.1",
          "fit/l2/5000x5000/10",
          "fit/l2/50000x200000/0.1",
          "fit/l2/50000x200000/10",
          "fit/lasso/100x500/10",
          "fit/lasso/100x500/100",
          "fit/deblur/256x256/0.001",
          "fit/deblur/256x256/0.01",
          "fit/peaks/100x3",
          "fit/peaks/2000x11",
          "fit/peaks/100000x20",
          "fit/peaks/5000x300");

  /** The value that lets a solver run to its own end. */
  static final double NEVER_ENOUGH = Double.NEGATIVE_INFINITY;

  /** The relative difference within which two values count as the same. All are positive. */
  private static final double SAME_VALUE = 1e-8;

  private Fits() {}

  /** Makes the fit that is named {@code fit/KIND/ROWSxCOLUMNS/PENALTY}. */
  static Fit named(String name) {
    String[] words = name.split("/|(?<=\\d)x", -1);
    int rows = Integer.parseInt(words[2]);
    int size = Integer.parseInt(words[3]);
    double penalty = words.length > 4 ? Double.parseDouble(words[4]) : 0;
    return switch (words[1]) {
      case "l1" -> LbfgsFit.logistic(rows, size, penalty, 0);
      case "l2" -> LbfgsFit.logistic(rows, size, 0, penalty);
      case "lasso" -> LbfgsFit.lasso(rows, size, penalty);
      case "deblur" -> LbfgsFit.deblur(rows, penalty);
      case "peaks" -> new PeakFit(rows, size);
      default -> throw new IllegalArgumentException("There is no fit named " + name);
    };
  }

  /** Times a fit, and returns a row for each peer. */
  static List<Result> compare(
      String name, Setup setup, Rounds rounds, PythonPeer python, boolean withPeers)
      throws IOException {
    Fit fit = named(name);
    Map<String, Fit.End> ends = new HashMap<>();
    List<Side> sides = new ArrayList<>();
    sides.add(warm(rounds, Side.Role.DESCENT, "Descent", fit::descent, ends));
    if (withPeers) {
      fit.peers().forEach((peer, run) -> sides.add(warm(rounds, Side.Role.PEER, peer, run, ends)));
    }
    if (!fit.data().isEmpty()) {
      for (Side side : python.prepare(Map.of("name", name, "data", fit.data()))) {
        sides.add(side);
        ends.put(side.name(), python.read("ends", side.name(), Fit.End.class));
      }
    }
    System.err.println(name + ": " + ends);

    List<Series> series = rounds.time(sides);
    Series ours = series.getFirst();
    Fit.End end = requireNonNull(ends.get(ours.name()));
    Detail evaluations = new Detail("Evaluations", end.evaluations());
    List<Result> rows = new ArrayList<>();
    for (Series peer : series.subList(1, series.size())) {
      Fit.End theirs = requireNonNull(ends.get(peer.name()));
      double common = (1 + SAME_VALUE) * Math.max(end.value(), theirs.value());
      List<Detail> details = new ArrayList<>(List.of(evaluations));
      details.add(new Detail("To the same value", fit.descent(common).evaluations()));
      details.add(new Detail("Peer's evaluations", theirs.evaluations()));
      DoubleFunction<Fit.End> run = fit.peers().get(peer.name());
      if (run != null) {
        details.add(new Detail("Peer's to the same value", run.apply(common).evaluations()));
      }
      details.add(
          new Detail("Peer's excess, ppb", Math.rint(1e9 * (theirs.value() / end.value() - 1))));
      String row = series.size() > 2 ? name + " beside " + peer.name() : name;
      rows.add(new Result(setup, row, List.of(ours, peer), details));
    }
    return rows.isEmpty() ? List.of(new Result(setup, name, series, List.of(evaluations))) : rows;
  }

  private static Side warm(
      Rounds rounds,
      Side.Role role,
      String name,
      DoubleFunction<Fit.End> run,
      Map<String, Fit.End> ends) {
    return rounds.warmUp(
        new Side(role, name, Timer.of(() -> ends.put(name, run.apply(NEVER_ENOUGH)))));
  }
}
