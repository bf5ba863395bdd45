package dev.descent.pytorch;

import dev.descent.adapter.ModelParameter;
import java.util.LinkedHashMap;
import java.util.Map;
import java.util.SequencedMap;
import java.util.TreeMap;
import org.bytedeco.pytorch.JitModule;
import org.bytedeco.pytorch.Module;
import org.bytedeco.pytorch.NamedTensor;
import org.bytedeco.pytorch.StringTensorDict;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.named_parameter_iterator;
import org.bytedeco.pytorch.named_parameter_list;

/** Lists a model's parameters by name, in an order that is the same in every run. */
final class NamedTensors {
  private NamedTensors() {}

  static Map<String, Tensor> of(Module module) {
    Map<String, Tensor> tensors = new LinkedHashMap<>();
    try (StringTensorDict named = module.named_parameters()) {
      for (long i = 0; i < named.size(); i++) {
        tensors.put(named.get(i).key().getString(), new Tensor(named.get(i).value()));
      }
    }
    return checked(tensors);
  }

  static Map<String, Tensor> of(JitModule module) {
    Map<String, Tensor> tensors = new LinkedHashMap<>();
    try (named_parameter_list named = module.named_parameters();
        named_parameter_iterator position = named.begin()) {
      for (long left = named.size(); left > 0; left--) {
        try (NamedTensor next = position.multiply()) { // C++'s operator*.
          tensors.put(next.name().getString(), new Tensor(next.value()));
        }
        position.increment();
      }
    }
    return checked(tensors);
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
