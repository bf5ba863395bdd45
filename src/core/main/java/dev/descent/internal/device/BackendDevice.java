package dev.descent.internal.device;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Tensor;
import dev.descent.internal.backend.Backend;
import dev.descent.internal.memory.Span;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicLong;

/** A device over a back end, with the tensors and optimizers that close with it. */
public final class BackendDevice implements Device {
  private final Backend backend;

  /** How to close each open tensor and optimizer, oldest first. Guarded by itself. */
  private final Map<Object, Runnable> owned = new LinkedHashMap<>();

  private final AtomicLong closedTensors = new AtomicLong();
  private final Reclaimer reclaimer = new Reclaimer();
  private volatile boolean closed;

  public BackendDevice(Backend backend) {
    this.backend = backend;
  }

  @Override
  public boolean isCuda() {
    return !backend.isHost();
  }

  @Override
  public Tensor allocate(DType type, long... shape) {
    Tensor tensor = allocateUntracked(type, Shape.of(shape), false);
    try {
      own(tensor, tensor::close);
      return tensor;
    } catch (IllegalStateException closedMeanwhile) {
      tensor.close();
      throw closedMeanwhile;
    }
  }

  @Override
  public Tensor wrap(MemorySegment memory, DType type, long... shape) {
    Shape checked = Shape.of(shape);
    if (!memory.scope().isAlive()) {
      throw new IllegalStateException("The memory to wrap has been freed");
    }
    if (memory.address() % type.bytes() != 0) {
      throw new IllegalArgumentException(
          "The address 0x%x is not aligned to the %d bytes of %s"
              .formatted(memory.address(), type.bytes(), type));
    }
    Span span = new Span(backend().adopt(memory, checked.bytes(type)), type);
    return DeviceTensor.borrowing(this, span, checked);
  }

  @Override
  public void synchronize() {
    backend().synchronize();
  }

  @Override
  public void close() {
    List<Runnable> closers;
    synchronized (owned) {
      if (closed) {
        return;
      }
      closed = true;
      closers = new ArrayList<>(owned.values());
    }
    closers.addFirst(backend::close);
    RuntimeException failure = null;
    for (Runnable closer : closers.reversed()) {
      try {
        closer.run();
      } catch (RuntimeException e) {
        if (failure == null) {
          failure = e;
        } else {
          failure.addSuppressed(e);
        }
      }
    }
    if (failure != null) {
      throw failure;
    }
  }

  @Override
  public String toString() {
    return backend.description();
  }

  /**
   * Allocates a tensor that its optimizer frees. The device does not track it, so it stays valid
   * while the device closes that optimizer.
   */
  DeviceTensor allocateUntracked(DType type, Shape shape, boolean onHost) {
    Arena arena = Arena.ofShared();
    try {
      long bytes = shape.bytes(type);
      Span span =
          new Span(
              onHost ? backend().allocateOnHost(bytes, arena) : backend().allocate(bytes, arena),
              type);
      return DeviceTensor.owning(this, span, shape, arena);
    } catch (RuntimeException e) {
      arena.close();
      throw e;
    }
  }

  public Backend backend() {
    if (closed) {
      throw new IllegalStateException("The device " + this + " is closed");
    }
    return backend;
  }

  /** Returns the back end of a device, or throws if it is closed. */
  public static Backend backendOf(Device device) {
    return ((BackendDevice) device).backend();
  }

  boolean isClosed() {
    return closed;
  }

  public void own(Object resource, Runnable closer) {
    synchronized (owned) {
      backend();
      owned.put(resource, closer);
    }
  }

  public void disown(Object resource) {
    synchronized (owned) {
      owned.remove(resource);
    }
  }

  public Reclaimer reclaimer() {
    return reclaimer;
  }

  void noteClosedTensor() {
    closedTensors.incrementAndGet();
  }

  /** Changes whenever a tensor closes, so that a step need not look at each of its tensors. */
  public long closedTensors() {
    return closedTensors.get();
  }
}
