package dev.descent.internal.device;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Tensor;
import dev.descent.internal.memory.ArenaKeepAlive;
import dev.descent.internal.memory.Span;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.Set;
import java.util.concurrent.atomic.AtomicBoolean;
import org.jspecify.annotations.Nullable;

/** A tensor of a {@link BackendDevice}: one that owns its memory, wraps it, or is a view. */
public final class DeviceTensor implements Tensor {
  /** Elements converted at a time, which bounds the memory that a copy needs. */
  private static final int STAGING = 1 << 20;

  private static final Set<DType> CONVERTIBLE = Set.of(DType.F32, DType.BF16, DType.F16);

  private final BackendDevice device;
  private final Span span;
  private final Shape shape;
  private final @Nullable Arena arena;
  private final @Nullable DeviceTensor parent;
  private final AtomicBoolean closed = new AtomicBoolean();

  private DeviceTensor(
      BackendDevice device,
      Span span,
      Shape shape,
      @Nullable Arena arena,
      @Nullable DeviceTensor parent) {
    this.device = device;
    this.span = span;
    this.shape = shape;
    this.arena = arena;
    this.parent = parent;
  }

  /** Returns the implementation of a tensor that a device has made. */
  public static DeviceTensor of(Tensor tensor) {
    return (DeviceTensor) tensor;
  }

  /** Returns the memory of a tensor, or throws if it is closed. */
  public static Span spanOf(Tensor tensor) {
    return of(tensor).span();
  }

  static DeviceTensor owning(BackendDevice device, Span span, Shape shape, Arena arena) {
    return new DeviceTensor(device, span, shape, arena, null);
  }

  static DeviceTensor borrowing(BackendDevice device, Span span, Shape shape) {
    return new DeviceTensor(device, span, shape, null, null);
  }

  @Override
  public Device device() {
    return device;
  }

  @Override
  public DType type() {
    return span.type();
  }

  @Override
  public long[] shape() {
    return shape.toArray();
  }

  @Override
  public long size() {
    return shape.size();
  }

  @Override
  public long byteSize() {
    return span.memory().byteSize();
  }

  @Override
  public long address() {
    MemorySegment memory = span().memory();
    if (!memory.isNative()) {
      throw new UnsupportedOperationException(this + " wraps a Java array, which has no address");
    }
    return memory.address();
  }

  @Override
  public MemorySegment segment() {
    if (device.isCuda()) {
      throw new UnsupportedOperationException(
          "Java cannot read " + this + " in place; use address() or copyTo()");
    }
    return span().memory();
  }

  @Override
  public Tensor slice(long offset, long... shape) {
    Shape checked = Shape.of(shape);
    return new DeviceTensor(device, range(offset, checked.size()), checked, null, root());
  }

  @Override
  public void copyFrom(float[] values) {
    write(new Span(MemorySegment.ofArray(values), DType.F32));
  }

  @Override
  public void copyFrom(double[] values) {
    write(new Span(MemorySegment.ofArray(values), DType.F64));
  }

  @Override
  public void copyFrom(long offset, MemorySegment source) {
    device.backend().upload(source, range(offset, elementsIn(source)).memory());
  }

  @Override
  public void copyFrom(Tensor source, long stream) {
    Span from = of(source).span();
    Span to = span();
    boolean convertible = CONVERTIBLE.contains(from.type()) && CONVERTIBLE.contains(type());
    if (!source.device().equals(device)
        || from.size() != to.size()
        || !(from.type() == type() || convertible)) {
      throw new IllegalArgumentException(
          ("%s cannot be copied to %s; the Device and the size must be the same, and only F32, BF16"
                  + " and F16 convert")
              .formatted(source, this));
    }
    if (to.memory().isReadOnly()) {
      throw new IllegalArgumentException("The target of the copy is read-only");
    }
    if (from.memory().asOverlappingSlice(to.memory()).isPresent()) {
      throw new IllegalArgumentException("The source of the copy overlaps its target");
    }
    device.backend().copy(from, to, stream);
  }

  @Override
  public void copyTo(long offset, MemorySegment target) {
    if (target.isReadOnly()) {
      throw new IllegalArgumentException("The target of the copy is read-only");
    }
    device.backend().download(range(offset, elementsIn(target)).memory(), target);
  }

  @Override
  public float[] toFloatArray() {
    float[] values = new float[arrayLength()];
    read(new Span(MemorySegment.ofArray(values), DType.F32));
    return values;
  }

  @Override
  public double[] toDoubleArray() {
    double[] values = new double[arrayLength()];
    read(new Span(MemorySegment.ofArray(values), DType.F64));
    return values;
  }

  @Override
  public void close() {
    if (closed.getAndSet(true)) {
      return;
    }
    device.noteClosedTensor();
    if (arena != null) {
      device.disown(this);
      device.reclaimer().free(arena);
    }
  }

  @Override
  public String toString() {
    return type() + "" + shape + " on " + device;
  }

  public boolean isOpen() {
    return hasMemory() && !device.isClosed();
  }

  /** Unlike {@link #isOpen}, this still holds while the device is closing its optimizers. */
  public boolean hasMemory() {
    return !closed.get() && !root().closed.get() && span.memory().scope().isAlive();
  }

  /** Returns the scope of wrapped memory whose owner can close it, or else null. */
  public MemorySegment.@Nullable Scope foreignScope() {
    MemorySegment memory = span.memory();
    return root().arena == null && ArenaKeepAlive.isClosable(memory) ? memory.scope() : null;
  }

  /** Returns a view of some of the bytes as elements of another type. */
  public DeviceTensor reinterpret(long byteOffset, DType type, long... shape) {
    Shape checked = Shape.of(shape);
    Span elements = new Span(span().memory().asSlice(byteOffset, checked.bytes(type)), type);
    return new DeviceTensor(device, elements, checked, null, root());
  }

  public Span span() {
    if (!isOpen()) {
      throw new IllegalStateException(
          "The tensor " + this + " is closed, or its memory has been freed");
    }
    return span;
  }

  public @Nullable Span spanIfOpen() {
    return isOpen() ? span : null;
  }

  private DeviceTensor root() {
    return parent == null ? this : parent;
  }

  private Span range(long offset, long count) {
    if (offset < 0 || count > size() - offset) {
      throw new IllegalArgumentException(
          "%d elements from offset %d do not lie within %s".formatted(count, offset, this));
    }
    return span().slice(offset, count);
  }

  private long elementsIn(MemorySegment host) {
    if (host.byteSize() % type().bytes() != 0) {
      throw new IllegalArgumentException(
          "%d bytes are not a whole number of %s elements".formatted(host.byteSize(), type()));
    }
    return host.byteSize() / type().bytes();
  }

  private int arrayLength() {
    if (size() > Integer.MAX_VALUE - 8) {
      throw new IllegalStateException(this + " is too large for an array; read it by slices");
    }
    return (int) size();
  }

  private void write(Span values) {
    if (values.size() != size()) {
      throw new IllegalArgumentException(
          "%d values cannot fill %s, which has %d elements".formatted(values.size(), this, size()));
    }
    if (values.type() == type()) {
      copyFrom(0, values.memory());
      return;
    }
    inStages(
        (offset, stage) -> {
          values.slice(offset, stage.size()).convertTo(stage);
          copyFrom(offset, stage.memory());
        });
  }

  private void read(Span values) {
    if (values.type() == type()) {
      copyTo(0, values.memory());
      return;
    }
    inStages(
        (offset, stage) -> {
          copyTo(offset, stage.memory());
          stage.convertTo(values.slice(offset, stage.size()));
        });
  }

  private interface StageCopy {
    void run(long offset, Span stage);
  }

  private void inStages(StageCopy copy) {
    long size = span().size();
    try (Arena scratch = Arena.ofConfined()) {
      Span staging = Span.allocate(scratch, type(), Math.min(size, STAGING));
      for (long offset = 0; offset < size; offset += STAGING) {
        copy.run(offset, staging.slice(0, Math.min(STAGING, size - offset)));
      }
    }
  }
}
