package dev.descent.internal.cuda;

import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.ToIntFunction;

/** A driver object that is destroyed once, and is never passed to the driver afterwards. */
final class Resource<T> implements AutoCloseable {
  private final Context context;
  private final T handle;
  private final String kind;
  private final ToIntFunction<T> destroy;
  private final AtomicBoolean closed = new AtomicBoolean();

  Resource(Context context, T handle, ToIntFunction<T> create, ToIntFunction<T> destroy) {
    this.context = context;
    this.handle = handle;
    this.kind = handle.getClass().getSimpleName();
    this.destroy = destroy;
    call("Creating a " + kind, create);
  }

  T get() {
    if (closed.get()) {
      throw new IllegalStateException("The " + kind + " is closed");
    }
    return handle;
  }

  void call(String what, ToIntFunction<T> call) {
    T open = get();
    context.call(what, () -> call.applyAsInt(open));
  }

  @Override
  public void close() {
    if (!closed.getAndSet(true)) {
      context.call("Destroying a " + kind, () -> destroy.applyAsInt(handle));
    }
  }
}
