package dev.descent.benchmarks.step;

import static dev.descent.benchmarks.step.Method.ADAMW;

import dev.descent.benchmarks.harness.Workload;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/** The cases, with those of one workload together so that they can share its tensors. */
final class Catalog {
  private static final List<Method> DENSE =
      Method.ALL.stream().filter(method -> !method.equals(Method.MUON)).toList();

  private Catalog() {}

  static List<Case> all(boolean cuda) {
    List<Case> cases = new ArrayList<>();
    for (Workload model : List.of(Workload.GPT2, Workload.LORA, Workload.TINY)) {
      cases.addAll(ofModel(model, cuda));
    }
    for (Workload untuned : List.of(Workload.ODD, Workload.UNALIGNED, Workload.SKEWED)) {
      cases.add(new Case(untuned, ADAMW, Variant.PLAIN));
      cases.add(new Case(untuned, ADAMW, Variant.BF16));
      cases.add(new Case(untuned, ADAMW, Variant.COMPACT));
    }
    cases.add(new Case(Workload.MANY, ADAMW, Variant.PLAIN));
    if (!cuda) {
      cases.add(new Case(Workload.MORE, ADAMW, Variant.PLAIN));
    }
    for (Method method : Method.ALL) {
      if (List.of("sgd", "adagrad", "adam").contains(method.label())) { // PyTorch's sparse rules.
        cases.add(new Case(Workload.TABLE, method, Variant.SPARSE));
      }
    }
    cases.add(new Case(Workload.TABLE, Method.ADAGRAD, Variant.ROW_WISE));
    cases.add(new Case(cuda ? Workload.HIDDEN : Workload.LAYER, Method.MUON, Variant.PLAIN));
    if (cuda) { // The slowest come last, where a run that is cut short loses only them.
      cases.addAll(ofModel(Workload.LARGE, true));
    }
    return cases;
  }

  private static List<Case> ofModel(Workload model, boolean cuda) {
    List<Case> cases = new ArrayList<>();
    DENSE.forEach(method -> cases.add(new Case(model, method, Variant.PLAIN)));
    Stream.of(
            Variant.CLIP,
            Variant.SET_RULE,
            Variant.CAUTIOUS,
            Variant.CUSTOM,
            Variant.MEASURE,
            Variant.CLIP_MEASURE,
            Variant.AVERAGE)
        .forEach(variant -> cases.add(new Case(model, ADAMW, variant)));
    if (!cuda) {
      cases.add(new Case(model, ADAMW, Variant.ARRAY));
    }
    cases.add(new Case(model, ADAMW, Variant.BF16));
    if (!model.equals(Workload.TINY)) { // Its tensors are too small for a reduced storage.
      cases.add(new Case(model, ADAMW, Variant.BF16_STATE));
      cases.add(new Case(model, ADAMW, Variant.COMPACT));
    }
    if (cuda && model.equals(Workload.GPT2)) {
      cases.add(new Case(model, ADAMW, Variant.OFFLOAD));
    }
    return cases;
  }

  /** Returns each kind of CUDA step once, on a workload that the emulator can bear. */
  static List<Case> rehearsal() {
    return all(true).stream()
        .map(each -> new Case(Workload.REHEARSAL, each.method(), each.variant()))
        .distinct()
        .toList();
  }
}
