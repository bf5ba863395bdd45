package dev.descent.internal.checkpoint;

import dev.descent.CheckpointException;
import dev.descent.LoadReport;
import dev.descent.LossScaling;
import dev.descent.internal.plan.Progress;
import dev.descent.internal.plan.Slot;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.SequencedSet;
import java.util.Set;
import org.jspecify.annotations.Nullable;

/**
 * A checkpoint that has been read once and found to fit a model, and that {@link #apply} reads
 * again. Its files stay open in between, so a save that replaces them does no harm.
 */
public final class Loader implements AutoCloseable {
  private static final System.Logger LOG = System.getLogger(Loader.class.getName());

  private static final String ADVICE = "; loadMatching loads the parameters that both sides have";

  private record Saved(CheckpointFile file, Piece piece) {}

  private final Model model;
  private final boolean matching;
  private final List<CheckpointFile> files = new ArrayList<>();
  private final Map<String, List<Saved>> saved = new LinkedHashMap<>();
  private final List<Long> steps;
  private final List<String> missing = new ArrayList<>();
  private final Map<Integer, SequencedSet<Integer>> savedGroups = new HashMap<>();
  private final Work work = new Work();

  private Loader(Model model, List<Long> steps, boolean matching) {
    this.model = model;
    this.steps = new ArrayList<>(steps);
    this.matching = matching;
  }

  /**
   * Verifies all that the model needs of the files, and changes nothing.
   *
   * @param steps each slot's present step count, which one that is passed over keeps
   * @param matching whether parameters that the two sides do not share are passed over
   */
  public static Loader verify(List<Path> paths, Model model, List<Long> steps, boolean matching) {
    if (paths.isEmpty()) {
      throw new IllegalArgumentException("A checkpoint has at least one file");
    }
    Loader loader = new Loader(model, steps, matching);
    try {
      loader.open(paths);
      loader.plan();
      loader.work.verify();
      return loader;
    } catch (RuntimeException | Error e) {
      loader.close();
      throw e;
    }
  }

  /** Returns the names of the parameters in a file, in the order in which they were saved. */
  public static List<String> parameters(Path path) {
    try (CheckpointFile file = CheckpointFile.open(path, 0)) {
      return file.manifest().pieces().stream().map(Piece::name).toList();
    }
  }

  /** Overwrites the model, and returns the counters that go with it. */
  public Counts apply() {
    try {
      work.run(model.backend());
    } catch (Refusal | CheckpointException e) {
      throw modified(e);
    }
    if (files.stream().anyMatch(CheckpointFile::wasModified)) {
      throw modified(null);
    }
    if (work.dropsAverage()) {
      LOG.log(
          System.Logger.Level.WARNING,
          "{0} holds averaged weights, which an optimizer without averageWeights leaves behind",
          files.getFirst().path());
    }
    if (!matching && !missing.isEmpty()) {
      LOG.log(
          System.Logger.Level.WARNING,
          "{0} does not hold the frozen parameters {1}, which keep their weights",
          files.getFirst().path(),
          missing);
    }
    return new Counts(progress(), steps);
  }

  public LoadReport report() {
    Set<String> unused = new LinkedHashSet<>(saved.keySet());
    model.slots().forEach(slot -> unused.remove(slot.name()));
    missing.stream().filter(saved::containsKey).forEach(unused::add);
    return new LoadReport(files.getFirst().manifest().metadata(), missing, List.copyOf(unused));
  }

  public SavedSettings settings() {
    return files.getFirst().manifest().settings();
  }

  /** Returns, for each group that has a loaded parameter, the groups that those had in the file. */
  public Map<Integer, SequencedSet<Integer>> savedGroups() {
    return savedGroups;
  }

  @Override
  public void close() {
    files.forEach(CheckpointFile::close);
  }

  private void open(List<Path> paths) {
    Set<String> names = new HashSet<>(model.wholes().keySet());
    model.slots().forEach(slot -> names.add(slot.name()));
    for (Path path : paths) {
      CheckpointFile file = CheckpointFile.open(path, files.size());
      files.add(file);
      if (!file.manifest().progress().equals(files.getFirst().manifest().progress())) {
        throw new Refusal("it was not saved at the same step as " + paths.getFirst())
            .ofLoading(path);
      }
      for (Piece piece : file.manifest().pieces()) {
        if (!matching && !names.contains(piece.name()) && !file.wasFrozen(piece.name())) {
          throw new Refusal(
                  "the optimizer has no parameter " + Refusal.quote(piece.name()) + ADVICE)
              .ofLoading(path);
        }
        saved.computeIfAbsent(piece.name(), _ -> new ArrayList<>(1)).add(new Saved(file, piece));
      }
    }
  }

  private void plan() {
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment scratch = arena.allocate(Blocks.BYTES);
      for (int index = 0; index < steps.size(); index++) {
        Slot slot = model.slots().get(index);
        List<Saved> pieces = saved.get(slot.name());
        boolean isPassedOver =
            pieces == null
                ? matching || files.getFirst().wasFrozen(slot.name())
                : matching && !pieces.getFirst().piece().shape().equals(model.wholeShape(slot));
        if (isPassedOver) {
          missing.add(slot.name());
          continue;
        }
        if (pieces == null) {
          throw new Refusal("it has no parameter " + Refusal.quote(slot.name()) + ADVICE);
        }
        checkFit(slot, pieces, scratch);
        cover(slot, pieces);
        Piece piece = pieces.getFirst().piece();
        steps.set(index, piece.steps());
        if (piece.group() != null) {
          savedGroups.computeIfAbsent(slot.group(), _ -> new LinkedHashSet<>()).add(piece.group());
        }
      }
      if (!saved.isEmpty() && missing.size() == steps.size()) {
        throw new Refusal(
            "no parameter has the same name and shape on both sides. The file's first is "
                + Refusal.quote(saved.keySet().iterator().next()));
      }
    } catch (Refusal refusal) {
      throw refusal.ofLoading(files.getFirst().path());
    }
  }

  private void checkFit(Slot slot, List<Saved> pieces, MemorySegment scratch) {
    Piece first = pieces.getFirst().piece();
    for (Saved one : pieces) {
      Piece piece = one.piece();
      Match.check(piece, slot, model.wholeShape(slot));
      if (piece.steps() != first.steps()
          || !Objects.equals(piece.weightChecksum(), first.weightChecksum())) {
        throw new Refusal(
            "its files were not saved together: they disagree on parameter "
                + Refusal.quote(slot.name()));
      }
    }
    Long checksum = first.weightChecksum();
    if (checksum != null && checksum != model.weightChecksum(slot, scratch)) {
      throw new Refusal(
          "it holds state alone, and parameter %s does not have the weights that it was saved with; load those first"
              .formatted(Refusal.quote(slot.name())));
    }
  }

  private void cover(Slot slot, List<Saved> pieces) {
    pieces.sort(Comparator.comparingLong(one -> one.piece().first()));
    long covered = slot.firstElement();
    long end = covered + slot.size();
    for (Saved one : pieces) {
      long reach = Math.min(end, one.piece().end());
      while (one.piece().first() <= covered && covered < reach) {
        long stop = Math.min(reach, covered + Move.MAX_SIZE);
        Match.plan(one.file(), one.piece(), slot, covered, stop, work);
        covered = stop;
      }
    }
    if (covered < end) {
      throw new Refusal(
          "element %d of parameter %s is in none of the files given; a shard is missing"
              .formatted(covered, Refusal.quote(slot.name())));
    }
  }

  private UncheckedIOException modified(@Nullable Throwable cause) {
    String message = "The checkpoint " + files.getFirst().path() + " was modified while it loaded";
    return new UncheckedIOException(message, new IOException(message, cause));
  }

  /**
   * A scale that cannot change is a setting, which the caller may have written into the loss, so it
   * stays the builder's. So does the first scale of a run that only now starts to use one.
   */
  private Progress progress() {
    Manifest manifest = files.getFirst().manifest();
    Progress progress = manifest.progress();
    LossScaling scaling = model.lossScaling();
    boolean dynamic = scaling.growth() != 1 || scaling.backoff() != 1;
    if (dynamic && manifest.scalesLoss()) {
      return progress;
    }
    return new Progress(
        progress.steps(),
        progress.skippedSteps(),
        progress.skipStreak(),
        dynamic ? 0 : progress.goodStreak(),
        progress.seed(),
        (float) scaling.initialScale());
  }
}
