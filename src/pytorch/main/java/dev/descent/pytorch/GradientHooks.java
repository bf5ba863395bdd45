package dev.descent.pytorch;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import org.bytedeco.javacpp.Pointer;
import org.bytedeco.javacpp.PointerScope;
import org.bytedeco.pytorch.AutoGradMode;
import org.bytedeco.pytorch.FunctionPostHook;
import org.bytedeco.pytorch.Node;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.TensorVector;
import org.jspecify.annotations.Nullable;

/** Reports each gradient as soon as a backward pass has accumulated it, as DDP's hooks do. */
final class GradientHooks implements AutoCloseable {
  private final Consumer<String> ready;

  /** By identity, so that a tied weight has one. */
  private final Map<Object, Hook> hooks = new HashMap<>();

  GradientHooks(Consumer<String> ready) {
    this.ready = ready;
  }

  /** Returns whether a gradient has been changed in place since it was reported. */
  boolean anyChanged() {
    return hooks.values().stream().anyMatch(Hook::hasChanged);
  }

  /**
   * Lets go of the gradients that a step has used, and hooks the parameters that have been
   * unfrozen.
   */
  void afterStep(List<TorchParameter> parameters) {
    hooks.values().forEach(Hook::releaseGradient);
    for (TorchParameter parameter : parameters) {
      if (!hooks.containsKey(parameter.identity()) && parameter.isTrainable()) {
        hooks.put(parameter.identity(), install(parameter));
      }
    }
  }

  @Override
  public void close() {
    hooks.values().forEach(Hook::remove);
    hooks.clear();
  }

  private Hook install(TorchParameter parameter) {
    Tensor weight = parameter.tensor();
    try (PointerScope _ = new PointerScope();
        AutoGradMode _ = new AutoGradMode(true)) {
      // The node that accumulates into the weight's gradient is the one input of any view's node.
      return new Hook(parameter, weight.view_as(weight).grad_fn().next_edge(0).function());
    }
  }

  private final class Hook extends FunctionPostHook {
    private final TorchParameter parameter;

    /**
     * Autograd would make a new one for each graph, without the hook, unless we held this
     * reference.
     */
    private final Node accumulator;

    private final long key;

    /**
     * Keeps the reported gradient's memory alive while it is being sent, and shares its version.
     */
    private @Nullable Tensor reported;

    private long reportedVersion;

    Hook(TorchParameter parameter, Node accumulator) {
      this.parameter = parameter;
      this.accumulator = accumulator.retainReference();
      // From here on the node owns the native object, and neither a scope nor the GC may free it.
      retainReference();
      deallocate(false);
      key = accumulator.add_post_hook(new FunctionPostHook(new Address(address())));
    }

    @Override
    public TensorVector apply(TensorVector outputs, TensorVector inputs) {
      ready.accept(parameter.name());
      releaseGradient();
      try (PointerScope _ = new PointerScope()) {
        Tensor gradient = parameter.tensor().grad();
        if (gradient.defined()) {
          reportedVersion = gradient._version();
          reported = gradient.detach().retainReference();
        }
      }
      return outputs;
    }

    boolean hasChanged() {
      return reported != null && reported._version() != reportedVersion;
    }

    void releaseGradient() {
      if (reported != null) {
        reported.deallocate();
        reported = null;
      }
    }

    void remove() {
      releaseGradient();
      accumulator.del_post_hook(key);
      accumulator.deallocate();
    }
  }

  /** A pointer that owns nothing, which JavaCPP may therefore hand to a {@code unique_ptr}. */
  private static final class Address extends Pointer {
    Address(long address) {
      this.address = address;
    }
  }
}
