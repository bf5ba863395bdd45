package dev.descent.internal.checkpoint;

import dev.descent.LoadReport;
import dev.descent.LossScaling;
import dev.descent.ModelTensor.Role;
import dev.descent.internal.checkpoint.OptimizerMemory.Member;
import dev.descent.internal.plan.RunCounters;
import dev.descent.internal.plan.Slot;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collection;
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
import java.util.stream.Stream;

/**
 * Loads a checkpoint in two passes: {@link #verify} reads and checks it, and {@link #apply} reads
 * it again into the optimizer. The files stay open in between, so a save that replaces them does no
 * harm.
 */
public final class Loader implements AutoCloseable {
  private static final System.Logger LOG = System.getLogger(Loader.class.getName());

  private static final String ADVICE = "; loadMatching loads the parameters that both sides have";

  private record FilePiece(CheckpointFile file, Piece piece) implements Coverage.Part {
    @Override
    public long first() {
      return piece.first();
    }

    @Override
    public long end() {
      return piece.end();
    }
  }

  private final OptimizerMemory memory;
  private final boolean matching;
  private final List<CheckpointFile> files = new ArrayList<>();
  private final Map<String, List<FilePiece>> saved = new LinkedHashMap<>();
  private final List<Long> steps;
  private final List<String> missing = new ArrayList<>();
  private final List<String> missingBuffers = new ArrayList<>();
  private final Set<String> unusedBuffers = new LinkedHashSet<>();
  private final Map<Integer, SequencedSet<Integer>> savedGroups = new HashMap<>();
  private final LoadPlan loadPlan = new LoadPlan();

  private Loader(OptimizerMemory memory, List<Long> steps, boolean matching) {
    this.memory = memory;
    this.steps = new ArrayList<>(steps);
    this.matching = matching;
  }

  /**
   * Verifies all that the optimizer needs from the files, and changes nothing.
   *
   * @param steps each slot's current step count, which a skipped slot keeps
   * @param matching whether parameters that the two sides do not share are skipped
   */
  public static Loader verify(
      List<Path> paths, OptimizerMemory memory, List<Long> steps, boolean matching) {
    if (paths.isEmpty()) {
      throw new IllegalArgumentException("A checkpoint has at least one file");
    }
    if (Files.isDirectory(paths.getFirst())) {
      ShardFolder folder = new ShardFolder(paths.getFirst());
      return folder.read(index -> verify(folder.files(index), memory, steps, matching));
    }
    Loader loader = new Loader(memory, steps, matching);
    try {
      loader.open(paths);
      loader.plan();
      loader.loadPlan.verify();
      return loader;
    } catch (RuntimeException | Error e) {
      loader.close();
      throw e;
    }
  }

  /** Returns the names of the parameters in a checkpoint, in the order in which they were saved. */
  public static List<String> parameters(Path path) {
    if (Files.isDirectory(path)) {
      ShardFolder folder = new ShardFolder(path);
      return folder.read(index -> parameters(folder.file(index, 0)));
    }
    try (CheckpointFile file = CheckpointFile.open(path, 0)) {
      return file.manifest().pieces().stream().map(Piece::name).toList();
    }
  }

  /** Overwrites the weights and the state, and returns the counters that go with them. */
  public SavedCounters apply() {
    loadPlan.run(memory.backend(), files.stream().map(CheckpointFile::data).toList());
    if (loadPlan.dropsAverage()) {
      LOG.log(
          System.Logger.Level.WARNING,
          "{0} holds averaged weights, which an optimizer without averageWeights leaves behind",
          files.getFirst().path());
    }
    if (!matching) {
      warn(
          "{0} does not hold the frozen parameters {1}, which keep their weights. To undo any training of them, call loadWeights with the original weights before load",
          missing);
      warn("{0} does not hold the buffers {1}, which keep their values", missingBuffers);
      warn("{0} holds the buffers {1}, which the model lacks", unusedBuffers);
    }
    return new SavedCounters(progress(), steps);
  }

  public LoadReport report() {
    Set<String> unused = new LinkedHashSet<>(saved.keySet());
    memory.slots().forEach(slot -> unused.remove(slot.name()));
    missing.stream().filter(saved::containsKey).forEach(unused::add);
    unused.addAll(unusedBuffers);
    return new LoadReport(
        files.getFirst().manifest().metadata(),
        Stream.concat(missing.stream(), missingBuffers.stream()).toList(),
        List.copyOf(unused));
  }

  /** Describes the files, for workers to check that they load the same. */
  public List<String> describe() {
    return files.stream().map(file -> file.data().fingerprint()).toList();
  }

  public SavedSettings settings() {
    return files.getFirst().manifest().settings();
  }

  /** Maps each group with a loaded parameter to the groups that its parameters had in the file. */
  public Map<Integer, SequencedSet<Integer>> savedGroups() {
    return savedGroups;
  }

  @Override
  public void close() {
    files.forEach(CheckpointFile::close);
  }

  private void open(List<Path> paths) {
    Set<String> names = new HashSet<>(memory.wholeWeights().keySet());
    memory.slots().forEach(slot -> names.add(slot.name()));
    for (Path path : paths) {
      CheckpointFile file = CheckpointFile.open(path, files.size());
      files.add(file);
      file.requireSameStep(files.getFirst());
      for (Piece piece : file.manifest().pieces()) {
        if (!matching && !names.contains(piece.name()) && !file.wasFrozen(piece.name())) {
          throw new BadCheckpointException(
                  "the optimizer has no parameter "
                      + BadCheckpointException.quote(piece.name())
                      + ADVICE)
              .ofLoading(path);
        }
        saved
            .computeIfAbsent(piece.name(), _ -> new ArrayList<>(1))
            .add(new FilePiece(file, piece));
      }
    }
  }

  private void plan() {
    List<Member> members = memory.members();
    Set<String> frozen = new HashSet<>();
    members.stream().filter(m -> m.role() == Role.FROZEN).forEach(m -> frozen.add(m.name()));
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment scratch = arena.allocate(BlockChecksums.BYTES);
      for (int index = 0; index < steps.size(); index++) {
        Slot slot = memory.slots().get(index);
        List<FilePiece> pieces = saved.get(slot.name());
        if (pieces == null) {
          noteAbsent(slot.name(), frozen.contains(slot.name()));
          continue;
        }
        if (matching && !pieces.getFirst().piece().shape().equals(memory.wholeShape(slot))) {
          missing.add(slot.name());
          continue;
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
        throw new BadCheckpointException(
            "no parameter has the same name and shape on both sides. The file's first is "
                + BadCheckpointException.quote(saved.keySet().iterator().next()));
      }
      members.stream()
          .filter(member -> member.role() == Role.TRAINABLE && member.slot() == null)
          .forEach(member -> noteAbsent(member.name(), false));
      if (saved.values().stream()
          .allMatch(all -> all.getFirst().piece().weightChecksum() == null)) {
        planBuffers(members);
      }
    } catch (BadCheckpointException rejection) {
      throw rejection.ofLoading(files.getFirst().path());
    }
  }

  /** A file may lack a parameter that was frozen in its run, or is frozen now. */
  private void noteAbsent(String name, boolean isFrozen) {
    if (!matching && !isFrozen && !files.getFirst().wasFrozen(name)) {
      throw new BadCheckpointException(
          "it has no parameter " + BadCheckpointException.quote(name) + ADVICE);
    }
    missing.add(name);
  }

  /** Each worker has buffers of its own. Workers beyond the saved run's share those again. */
  private void planBuffers(List<Member> members) {
    CheckpointFile file = files.get(memory.rank() % files.size());
    unusedBuffers.addAll(file.modelBuffers().keySet());
    for (Member member : members) {
      if (member.role() != Role.BUFFER) {
        continue;
      }
      TensorEntry entry = file.modelBuffers().get(member.name());
      if (entry == null || (matching && !entry.shape().equals(member.resolve().shape()))) {
        missingBuffers.add(member.name());
      } else {
        SavedWeight.of(member.name(), file.data(), entry).plan(member.resolve(), loadPlan);
        unusedBuffers.remove(member.name());
      }
    }
  }

  private void warn(String message, Collection<String> names) {
    if (!names.isEmpty()) {
      LOG.log(System.Logger.Level.WARNING, message, files.getFirst().path(), names);
    }
  }

  private void checkFit(Slot slot, List<FilePiece> pieces, MemorySegment scratch) {
    Piece first = pieces.getFirst().piece();
    for (FilePiece one : pieces) {
      Piece piece = one.piece();
      PieceMatcher.check(piece, slot, memory.wholeShape(slot));
      if (piece.steps() != first.steps()
          || !Objects.equals(piece.weightChecksum(), first.weightChecksum())) {
        throw new BadCheckpointException(
            "its files were not saved together: they disagree on parameter "
                + BadCheckpointException.quote(slot.name()));
      }
    }
    Long checksum = first.weightChecksum();
    if (checksum != null && checksum != memory.weightChecksum(slot, scratch)) {
      throw new BadCheckpointException(
          "it holds state alone, and parameter %s does not have the weights that it was saved with; load those first"
              .formatted(BadCheckpointException.quote(slot.name())));
    }
  }

  private void cover(Slot slot, List<FilePiece> pieces) {
    pieces.sort(Comparator.comparingLong(FilePiece::first));
    Coverage.plan(
        slot.name(),
        pieces,
        slot.firstElement(),
        slot.size(),
        (one, first, end) ->
            PieceMatcher.plan(one.file(), one.piece(), slot, first, end, loadPlan));
  }

  /**
   * Returns the counters to resume with. The loss scale comes from the file only if it is dynamic
   * now and the saved run scaled its loss. A fixed scale stays the builder's, since the caller may
   * have hard-coded it in the loss.
   */
  private RunCounters progress() {
    Manifest manifest = files.getFirst().manifest();
    RunCounters progress = manifest.progress();
    LossScaling scaling = memory.lossScaling();
    boolean dynamic = scaling.growth() != 1 || scaling.backoff() != 1;
    if (dynamic && manifest.scalesLoss()) {
      return progress;
    }
    return new RunCounters(
        progress.steps(),
        progress.skippedSteps(),
        progress.skipStreak(),
        dynamic ? 0 : progress.goodStreak(),
        progress.seed(),
        (float) scaling.initialScale());
  }
}
