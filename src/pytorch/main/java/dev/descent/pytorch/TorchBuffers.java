package dev.descent.pytorch;

import java.util.LinkedHashMap;
import java.util.Map;
import org.bytedeco.pytorch.JitModule;
import org.bytedeco.pytorch.Tensor;
import org.jspecify.annotations.Nullable;

/** A model's buffers, through handles of our own, which outlive the caller's and its scopes. */
final class TorchBuffers implements AutoCloseable {
  private final Map<String, Tensor> tensors = new LinkedHashMap<>();

  /** Asked each time, since its {@code forward} may assign another tensor to a buffer. */
  private final @Nullable JitModule script;

  TorchBuffers(@Nullable JitModule script) {
    this.script = script == null ? null : new JitModule(script).retainReference();
  }

  /** Takes in buffers, each in place of any earlier one with its name. */
  void add(Map<String, Tensor> buffers) {
    buffers.forEach(
        (name, buffer) -> {
          Tensor old = tensors.put(name, new Tensor(buffer).retainReference());
          if (old != null) {
            old.deallocate();
          }
        });
  }

  /** Returns the buffers as they are now. Call it inside a {@code PointerScope}. */
  Map<String, Tensor> current() {
    Map<String, Tensor> all = new LinkedHashMap<>(tensors);
    if (script != null) {
      all.putAll(Modules.namedBuffers(script));
    }
    return all;
  }

  @Override
  public void close() {
    tensors.values().forEach(Tensor::deallocate);
    if (script != null) {
      script.deallocate();
    }
  }
}
