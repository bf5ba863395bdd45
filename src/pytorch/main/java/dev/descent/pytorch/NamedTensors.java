package dev.descent.pytorch;

import dev.descent.adapter.ModelParameter;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.SequencedMap;
import java.util.TreeMap;
import org.bytedeco.pytorch.Tensor;

/** Checks the caller's tensors, and puts them in an order that is the same in every run. */
final class NamedTensors {
  private NamedTensors() {}

  /** A map without an order of its own, such as {@code Map.of}, is sorted by name. */
  static Map<String, Tensor> of(Map<String, Tensor> tensors) {
    return checked(
        tensors instanceof SequencedMap ? new LinkedHashMap<>(tensors) : new TreeMap<>(tensors));
  }

  private static Map<String, Tensor> checked(Map<String, Tensor> tensors) {
    tensors.forEach(
        (name, tensor) -> {
          if (tensor.isNull() || !tensor.defined()) {
            throw ModelParameter.refuse(name, "its tensor is closed or undefined");
          }
        });
    return tensors;
  }
}
