package dev.descent.internal.checkpoint;

import static dev.descent.internal.checkpoint.BadCheckpointException.quote;

import dev.descent.LoadOptions;
import dev.descent.LoadReport;
import dev.descent.ModelTensor.Role;
import dev.descent.internal.checkpoint.OptimizerMemory.Member;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.jspecify.annotations.Nullable;

/**
 * Loads weights alone, by name. Like {@link Loader} it has two passes: {@link #verify} reads and
 * checks the files, and {@link #apply} reads them again into the model.
 */
public final class WeightLoader implements AutoCloseable {
  private static final System.Logger LOG = System.getLogger(WeightLoader.class.getName());

  private final Path path;
  private final WeightFiles files;
  private final OptimizerMemory memory;
  private final LoadOptions options;
  private final LoadPlan plan = new LoadPlan();

  /** The files' tensors by their names in the model. */
  private final Map<String, SavedWeight> renamed = new HashMap<>();

  /** The files' tensors that nothing has been planned for, by their own names. */
  private final Map<String, SavedWeight> unused;

  /** For each tensor of the model that is loaded, its name in the files. */
  private final Map<String, String> sources = new TreeMap<>();

  private final List<String> missing = new ArrayList<>();

  /**
   * The buffers among {@link #missing} that the options do not account for. They are only logged,
   * since {@code state_dict} leaves out those that a model computes, such as rotary frequencies.
   */
  private final List<String> missingBuffers = new ArrayList<>();

  private WeightLoader(Path path, WeightFiles files, OptimizerMemory memory, LoadOptions options) {
    this.path = path;
    this.files = files;
    this.memory = memory;
    this.options = options;
    unused = new LinkedHashMap<>(files.weights());
  }

  /** Verifies all that the model needs from the files at a path, and changes nothing. */
  public static WeightLoader verify(Path path, OptimizerMemory memory, LoadOptions options) {
    WeightFiles files = WeightFiles.open(path, options.takesAverage());
    try {
      WeightLoader loader = new WeightLoader(path, files, memory, options);
      loader.rename();
      loader.match();
      loader.plan.verify();
      return loader;
    } catch (BadCheckpointException rejection) {
      files.close();
      throw rejection.ofLoading(path);
    } catch (RuntimeException | Error e) {
      files.close();
      throw e;
    }
  }

  public LoadReport report() {
    return new LoadReport(files.metadata(), missing, List.copyOf(unused.keySet()));
  }

  /**
   * Describes the files and the choice of tensors, for workers to check that they load the same.
   */
  public List<String> describe() {
    List<String> phrases = new ArrayList<>();
    files.files().forEach(file -> phrases.add(file.fingerprint()));
    phrases.add(options.takesAverage() ? "the average" : "the weights");
    sources.forEach((name, source) -> phrases.add(quote(name) + " from " + quote(source)));
    return phrases;
  }

  /** Overwrites the weights and their masters. */
  public void apply() {
    plan.run(memory.backend(), files.files());
    if (!missingBuffers.isEmpty()) {
      LOG.log(
          System.Logger.Level.WARNING,
          "{0} does not hold the buffers {1}, which keep their values",
          path,
          sample(missingBuffers));
    }
  }

  @Override
  public void close() {
    files.close();
  }

  private void rename() {
    files
        .weights()
        .forEach(
            (name, weight) -> {
              String own = options.modelName(name);
              SavedWeight other = own == null ? null : renamed.put(own, weight);
              if (own != null && other != null) {
                throw new BadCheckpointException(
                    "its tensors %s and %s are both renamed to %s"
                        .formatted(quote(other.name()), quote(name), quote(own)));
              }
            });
    files
        .ties()
        .forEach(
            (name, kept) -> {
              String own = options.modelName(name);
              SavedWeight weight = files.weights().get(kept);
              if (own != null && weight != null) {
                renamed.putIfAbsent(own, weight);
              }
            });
  }

  private void match() {
    List<Member> members = memory.members();
    List<Member> required = new ArrayList<>();
    for (Member member : members) {
      boolean skipped = member.names().stream().anyMatch(options::skips);
      SavedWeight saved = skipped ? null : find(member);
      if (saved != null) {
        saved.plan(member.resolve(), plan);
        sources.put(member.name(), saved.name());
        continue;
      }
      missing.add(member.name());
      if (skipped
          || member.names().stream().anyMatch(n -> options.allowsMissing(n, member.role()))) {
        continue;
      }
      if (member.role() == Role.BUFFER) {
        missingBuffers.add(member.name());
      } else {
        required.add(member);
      }
    }
    refuseQuantized();
    if (missing.size() == members.size()) {
      throw new BadCheckpointException(
          "no name is the same on both sides. " + sampleOfNames(missing) + "; see withRename");
    }
    if (!required.isEmpty()) {
      Member first = required.getFirst();
      throw new BadCheckpointException(
          "it has no parameter %s, which is %s. %s; see LoadOptions' withRename and withMissingAllowed(names)"
              .formatted(
                  quote(first.name()),
                  first.role() == Role.FROZEN ? "frozen" : "trainable",
                  sampleOfNames(required.stream().map(Member::name).toList())));
    }
  }

  /** Returns the tensor that the files hold under any of a member's names. */
  private @Nullable SavedWeight find(Member member) {
    SavedWeight first = null;
    for (String name : member.names()) {
      SavedWeight saved = renamed.get(name);
      if (saved == null) {
        continue;
      }
      if (first == null) {
        first = saved;
      } else if (!saved.isCopyOf(first)) {
        throw new BadCheckpointException(
            "its tensors %s and %s differ, but are tied in the model. Untie them, or rename one to null"
                .formatted(quote(first.name()), quote(saved.name())));
      }
      unused.remove(saved.name());
    }
    return first;
  }

  /**
   * GPTQ, AWQ and others store a layer's weight as integers under another name, such as {@code
   * qweight}. That must not pass for a weight that the file happens to lack.
   */
  private void refuseQuantized() {
    Map<String, SavedWeight> byLayer = new HashMap<>();
    renamed.forEach(
        (name, saved) -> {
          if (unused.containsKey(saved.name()) && !saved.entry().type().isFloating()) {
            byLayer.put(layerOf(name), saved);
          }
        });
    for (String name : missing) {
      SavedWeight packed = byLayer.get(layerOf(name));
      if (packed != null && name.endsWith(".weight") && !options.skips(name)) {
        throw new BadCheckpointException(
            "in place of %s it has %s, of the type %s. Descent cannot load quantized weights; use the original model"
                .formatted(quote(name), quote(packed.name()), quote(packed.entry().dtype())));
      }
    }
  }

  private static String layerOf(String name) {
    return name.substring(0, name.lastIndexOf('.') + 1);
  }

  private String sampleOfNames(List<String> absent) {
    return "It lacks %s, and has unused %s"
        .formatted(sample(absent), sample(List.copyOf(unused.keySet())));
  }

  private static String sample(List<String> names) {
    List<String> first = names.stream().limit(3).map(BadCheckpointException::quote).toList();
    return first + (names.size() > first.size() ? " and " + (names.size() - 3) + " more" : "");
  }
}
