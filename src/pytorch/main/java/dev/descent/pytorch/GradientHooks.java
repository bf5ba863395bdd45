package dev.descent.pytorch;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.bytedeco.javacpp.PointerScope;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.TensorBase;
import org.bytedeco.pytorch.VoidTensorHook;
import org.bytedeco.pytorch.global.torch;
import org.jspecify.annotations.Nullable;

/**
 * Tells a listener which gradients a backward pass has accumulated, while that pass still runs.
 *
 * <p>The one hook that all versions of JavaCPP PyTorch bind, {@code register_hook}, runs just
 * before a gradient is accumulated. So each gradient is reported when the next one arrives, and the
 * last of a pass is left for the step.
 */
final class GradientHooks implements AutoCloseable {
  /** What to do with the gradients. Each method runs inside a {@code PointerScope}. */
  interface Listener extends AutoCloseable {
    /**
     * Called just before a gradient is accumulated. An exception ends the backward pass.
     *
     * @param pass autograd's ID of the backward pass
     */
    default void beforeAccumulation(TorchParameter parameter, int pass) {}

    /** Called for a gradient that is final in its pass. That pass may have ended by now. */
    void afterAccumulation(TorchParameter parameter, int pass, boolean passHasEnded);

    /** Called before the step reads the gradients. An exception refuses the step. */
    default void beforeStep() {}

    /** Forgets the gradients, which a step has used or the user has discarded. */
    void reset();

    @Override
    default void close() {
      reset();
    }
  }

  private final Object lock;
  private final TorchMemory memory;
  private final Listener listener;

  /** By identity, so that a tied weight has one. */
  private final Map<Object, Hook> hooks = new HashMap<>();

  /** The parameter whose hook ran last, in the pass {@link #pass}. */
  private @Nullable TorchParameter previous;

  private int pass = -1;

  /** The CUDA stream of the pass's first gradient. */
  private long stream;

  /** The hooks hold {@code lock} while they run, which on CUDA is on autograd's own thread. */
  GradientHooks(Object lock, TorchMemory memory, Listener listener) {
    this.lock = lock;
    this.memory = memory;
    this.listener = listener;
  }

  /** Hooks the parameters that have no hook yet, and frozen ones too, which may be unfrozen. */
  void install(List<TorchParameter> parameters) {
    for (TorchParameter parameter : parameters) {
      Tensor weight = parameter.tensor();
      if (weight.is_leaf() && weight.is_floating_point() && !weight.is_inference()) {
        hooks.computeIfAbsent(parameter.identity(), _ -> new Hook(parameter));
      }
    }
  }

  void beforeStep() {
    try (PointerScope _ = new PointerScope()) {
      listener.beforeStep();
    }
  }

  /** As {@link Listener#reset}. */
  void reset() {
    previous = null;
    listener.reset();
  }

  @Override
  public void close() {
    hooks.values().forEach(Hook::remove);
    hooks.clear();
    listener.close();
  }

  private void arrive(TorchParameter parameter) {
    TorchParameter accumulated = previous;
    int itsPass = pass;
    long current = memory.stream();
    pass = torch.get_current_graph_task_id();
    previous = null;
    // autograd.grad runs the hooks too, but accumulates nothing.
    if (accumulated != null && current == stream && accumulated.tensor().grad().defined()) {
      listener.afterAccumulation(accumulated, itsPass, itsPass != pass);
    }
    stream = itsPass == pass ? stream : current;
    listener.beforeAccumulation(parameter, pass);
    // A gradient on another stream is left for the step, since backward() joins all of them.
    previous = current == stream ? parameter : null;
  }

  private final class Hook extends VoidTensorHook {
    private final TorchParameter parameter;

    /** A handle of our own, since the parameter's closes first. */
    private final Tensor weight;

    private final int index;

    Hook(TorchParameter parameter) {
      this.parameter = parameter;
      retainReference(); // No scope may free it while autograd can call it.
      weight = new Tensor(parameter.tensor()).retainReference();
      boolean trainable = weight.requires_grad();
      weight.set_requires_grad(true); // A frozen tensor takes no new hook, but keeps its old ones.
      try {
        index = weight.register_hook(this);
      } finally {
        weight.set_requires_grad(trainable);
      }
    }

    @Override
    public void call(TensorBase gradient) {
      // JavaCPP passes a reference of our own. Autograd would copy the gradient while that lives,
      // and the original would stay until the next garbage collection.
      gradient.close();
      synchronized (lock) {
        try (PointerScope _ = new PointerScope()) {
          arrive(parameter);
        }
      }
    }

    void remove() {
      weight.remove_hook(index);
      weight.deallocate();
      deallocate();
    }
  }
}
