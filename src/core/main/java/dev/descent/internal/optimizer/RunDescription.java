package dev.descent.internal.optimizer;

import dev.descent.DType;
import dev.descent.Storage;
import dev.descent.Tensor;
import dev.descent.internal.checkpoint.SavedCounters;
import dev.descent.internal.checkpoint.SavedSettings;
import dev.descent.internal.plan.Slot;
import dev.descent.internal.settings.Records;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * All that defines a run besides the values in its tensors. A checkpoint stores it, a load compares
 * with it, and workers must agree on it. Its text comes from the records' components, so a new
 * setting or counter is part of it without being listed anywhere.
 */
public record RunDescription(
    SavedSettings settings, List<Entry> parameters, SavedCounters counters) {
  /** One whole parameter, even if the optimizer holds only a piece of it. */
  public record Entry(String name, DType type, List<Long> shape, Storage storage, int group) {
    /** Takes the whole weight if the slot holds only a piece of it. */
    static Entry of(Slot slot, @Nullable Tensor whole) {
      List<Long> shape =
          whole == null ? slot.shape() : Arrays.stream(whole.shape()).boxed().toList();
      return new Entry(
          slot.name(), slot.weight().type(), shape, slot.layout().storage(), slot.group());
    }

    @Override
    public String toString() {
      return "parameter '%s' (%s%s, %s storage, group %d)"
          .formatted(name, type, shape, storage, group);
    }
  }

  /** Returns the present settings, one phrase for each. */
  public List<String> settingPhrases() {
    return RunSettings.phrases(settings);
  }

  /** Returns the parameters in order, one phrase for each. */
  public List<String> parameterPhrases() {
    return parameters.stream().map(Entry::toString).toList();
  }

  /** Returns the run's counters and each parameter's step count, one phrase for each. */
  public List<String> counterPhrases() {
    List<String> phrases = new ArrayList<>();
    Records.toMap(counters.progress()).forEach((name, value) -> phrases.add(name + " " + value));
    for (int i = 0; i < parameters.size(); i++) {
      phrases.add(
          "stepCount " + counters.steps().get(i) + " for '" + parameters.get(i).name() + "'");
    }
    return phrases;
  }

  /** Returns the 64-bit FNV-1a hash of some values' text, which is the same in every process. */
  public static long digest(Iterable<?> values) {
    long hash = 0xcbf29ce484222325L;
    for (Object value : values) {
      String text = value.toString();
      for (int i = 0; i <= text.length(); i++) { // The length ends each value.
        hash = (hash ^ (i < text.length() ? text.charAt(i) : ~i)) * 0x100000001b3L;
      }
    }
    return hash;
  }
}
