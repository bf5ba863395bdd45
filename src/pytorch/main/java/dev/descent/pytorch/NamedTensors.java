package dev.descent.pytorch;

import dev.descent.adapter.ModelParameter;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.SequencedMap;
import java.util.TreeMap;
import org.bytedeco.pytorch.JitModule;
import org.bytedeco.pytorch.Module;
import org.bytedeco.pytorch.Tensor;

/** Lists a model's parameters by name, in an order that is the same in every run. */
final class NamedTensors {
  private NamedTensors() {}

  static Map<String, Tensor> of(Module module) {
    return Modules.namedParameters(module);
  }

  static Map<String, Tensor> of(JitModule module) {
    return Modules.namedParameters(module);
  }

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
