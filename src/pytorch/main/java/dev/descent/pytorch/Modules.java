package dev.descent.pytorch;

import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.SequencedMap;
import java.util.function.Predicate;
import java.util.function.Supplier;
import org.bytedeco.javacpp.PointerScope;
import org.bytedeco.pytorch.JitModule;
import org.bytedeco.pytorch.Module;
import org.bytedeco.pytorch.NamedTensor;
import org.bytedeco.pytorch.StringTensorDict;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.global.torch;
import org.bytedeco.pytorch.global.torch.ScalarType;
import org.bytedeco.pytorch.named_buffer_iterator;
import org.bytedeco.pytorch.named_buffer_list;
import org.bytedeco.pytorch.named_parameter_iterator;
import org.bytedeco.pytorch.named_parameter_list;

/**
 * Lists, freezes and converts the tensors of a {@link Module} or a TorchScript {@link JitModule}.
 *
 * <p>Names are those of Python's {@code state_dict()}, so a tied tensor appears under each of its
 * names.
 */
public final class Modules {
  private Modules() {}

  /** Returns a module's parameters. The tensors are the module's own, not copies. */
  public static SequencedMap<String, Tensor> namedParameters(Module module) {
    return toMap(module.named_parameters());
  }

  /** Returns a TorchScript module's parameters. The tensors are the module's own, not copies. */
  public static SequencedMap<String, Tensor> namedParameters(JitModule module) {
    try (named_parameter_list named = module.named_parameters();
        named_parameter_iterator position = named.begin()) {
      return toMap(named.size(), position::multiply, position::increment);
    }
  }

  /** Returns a module's buffers, such as batch-norm statistics. */
  public static SequencedMap<String, Tensor> namedBuffers(Module module) {
    return toMap(module.named_buffers());
  }

  /** Returns a TorchScript module's buffers, such as batch-norm statistics. */
  public static SequencedMap<String, Tensor> namedBuffers(JitModule module) {
    try (named_buffer_list named = module.named_buffers();
        named_buffer_iterator position = named.begin()) {
      return toMap(named.size(), position::multiply, position::increment);
    }
  }

  /** Freezes or unfreezes all of a module's floating-point parameters. */
  public static void setTrainable(Module module, boolean trainable) {
    setTrainable(module, _ -> trainable);
  }

  /** Freezes or unfreezes all of a TorchScript module's floating-point parameters. */
  public static void setTrainable(JitModule module, boolean trainable) {
    setTrainable(module, _ -> trainable);
  }

  /**
   * Unfreezes the floating-point parameters whose names pass a test, and freezes the others. A tied
   * tensor is trainable if any of its names passes.
   */
  public static void setTrainable(Module module, Predicate<String> trainable) {
    try (PointerScope _ = new PointerScope()) {
      setTrainable(namedParameters(module), trainable);
    }
  }

  /** As {@link #setTrainable(Module, Predicate)}, for a TorchScript module. */
  public static void setTrainable(JitModule module, Predicate<String> trainable) {
    try (PointerScope _ = new PointerScope()) {
      setTrainable(namedParameters(module), trainable);
    }
  }

  /**
   * Converts the floating-point parameters and buffers in place, as {@code module.to(dtype)} does
   * in Python, and discards their gradients. LibTorch's own {@code to} also converts integer and
   * complex tensors, which destroys position indices and rotary tables. Ties are kept.
   *
   * @throws IllegalArgumentException unless the type is a floating-point one
   */
  public static void convert(Module module, ScalarType type) {
    convert(module, type, _ -> true);
  }

  /** As {@link #convert(Module, ScalarType)}, for a TorchScript module. */
  public static void convert(JitModule module, ScalarType type) {
    convert(module, type, _ -> true);
  }

  /**
   * As {@link #convert(Module, ScalarType)}, for the tensors whose names pass a test. Use it to
   * keep a buffer in fp32, such as rotary frequencies.
   */
  public static void convert(Module module, ScalarType type, Predicate<String> converts) {
    try (PointerScope _ = new PointerScope()) {
      convert(List.of(namedParameters(module), namedBuffers(module)), type, converts);
    }
  }

  /** As {@link #convert(Module, ScalarType, Predicate)}, for a TorchScript module. */
  public static void convert(JitModule module, ScalarType type, Predicate<String> converts) {
    try (PointerScope _ = new PointerScope()) {
      convert(List.of(namedParameters(module), namedBuffers(module)), type, converts);
    }
  }

  private static void setTrainable(Map<String, Tensor> parameters, Predicate<String> trainable) {
    List<Tensor> chosen =
        parameters.entrySet().stream()
            .filter(entry -> entry.getValue().is_floating_point() && trainable.test(entry.getKey()))
            .map(Map.Entry::getValue)
            .toList();
    parameters.values().forEach(tensor -> tensor.set_requires_grad(false));
    chosen.forEach(tensor -> tensor.set_requires_grad(true));
  }

  private static void convert(
      List<Map<String, Tensor>> maps, ScalarType type, Predicate<String> converts) {
    if (!torch.isFloatingType(type)) {
      throw new IllegalArgumentException(
          "A module cannot be converted to %s; use a floating-point type, such as BFloat16"
              .formatted(type));
    }
    for (Map<String, Tensor> tensors : maps) {
      tensors.forEach(
          (name, tensor) -> {
            if (tensor.is_floating_point()
                && tensor.scalar_type().intern() != type
                && converts.test(name)) {
              try (PointerScope _ = new PointerScope()) { // Frees each old tensor in turn.
                tensor.mutable_grad().reset();
                tensor.set_data(tensor.detach().to(type));
              }
            }
          });
    }
  }

  private static SequencedMap<String, Tensor> toMap(StringTensorDict named) {
    SequencedMap<String, Tensor> tensors = new LinkedHashMap<>();
    try (named) {
      for (long i = 0; i < named.size(); i++) {
        putIfDefined(tensors, named.get(i).key().getString(), named.get(i).value());
      }
    }
    return tensors;
  }

  /** Walks a C++ iterator, whose {@code operator*} JavaCPP calls {@code multiply}. */
  private static SequencedMap<String, Tensor> toMap(
      long size, Supplier<NamedTensor> current, Runnable advance) {
    SequencedMap<String, Tensor> tensors = new LinkedHashMap<>();
    for (long left = size; left > 0; left--) {
      try (NamedTensor next = current.get()) {
        putIfDefined(tensors, next.name().getString(), next.value());
      }
      advance.run();
    }
    return tensors;
  }

  /** A layer registers an undefined tensor for what it lacks, such as a bias. */
  private static void putIfDefined(Map<String, Tensor> tensors, String name, Tensor tensor) {
    if (tensor.defined()) {
      tensors.put(name, new Tensor(tensor));
    }
  }
}
