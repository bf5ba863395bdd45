package dev.descent.benchmarks.step;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Parameter;
import dev.descent.Tensor;
import dev.descent.benchmarks.harness.Workload;
import dev.descent.internal.backend.Backend;
import dev.descent.internal.device.BackendDevice;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.memory.Span;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;

/** A workload's weights and gradients, each allocated by itself and filled with random values. */
final class Inputs implements AutoCloseable {
  /** One block is repeated, since drawing every element would take longer than the timing. */
  private static final int BLOCK = 1 << 20;

  /** Cases with equal layouts can share their inputs. */
  record Layout(Workload workload, DType type, boolean arrays, boolean sparse) {
    static Layout of(Case subject) {
      Variant variant = subject.variant();
      return new Layout(
          subject.workload(), variant.type(), variant == Variant.ARRAY, variant.isSparse());
    }
  }

  private record Copy(Span source, Span target) {}

  private final Device device;
  private final Layout layout;
  private final SplittableRandom random = new SplittableRandom(0);
  private final List<Tensor> owned = new ArrayList<>();
  private final List<Parameter> parameters = new ArrayList<>();
  private final List<Tensor> batches = new ArrayList<>();
  private final List<Copy> gradientCopies = new ArrayList<>();
  private final Tensor block;

  Inputs(Device device, Layout layout) {
    this.device = device;
    this.layout = layout;
    block = randomBlock();
    List<Copy> weightCopies = new ArrayList<>();
    for (List<Long> shape : layout.workload().shapes()) {
      String name = "p" + parameters.size();
      Tensor weight = tensor(shape, weightCopies);
      if (layout.sparse()) {
        drawBatches(shape.getFirst());
        Tensor values = tensor(List.of((long) Variant.ROWS, shape.getLast()), gradientCopies);
        parameters.add(Parameter.sparse(name, weight, batches.getFirst(), values));
      } else {
        parameters.add(new Parameter(name, weight, tensor(shape, gradientCopies)));
      }
    }
    run(weightCopies);
    refillGradients();
  }

  Layout layout() {
    return layout;
  }

  List<Parameter> parameters() {
    return parameters;
  }

  /** Returns the sets of row indices of a sparse layout. */
  List<Tensor> batches() {
    return batches;
  }

  /** Returns the bytes of the weights and the gradients. */
  long bytes() {
    return 2 * layout.workload().elements() * layout.type().bytes();
  }

  void refillGradients() {
    run(gradientCopies);
  }

  @Override
  public void close() {
    owned.forEach(Tensor::close);
  }

  /** Returns values of 0.005 to 0.015 with either sign, whose squares and averages stay normal. */
  private Tensor randomBlock() {
    float[] values = new float[(int) Math.min(BLOCK, layout.workload().elements())];
    for (int i = 0; i < values.length; i++) {
      values[i] = random.nextFloat(0.005f, 0.015f) * (random.nextBoolean() ? 1 : -1);
    }
    Tensor tensor = allocate(layout.type(), values.length);
    tensor.copyFrom(values);
    return tensor;
  }

  private Tensor tensor(List<Long> shape, List<Copy> copies) {
    long size = Workload.size(shape);
    int offset = layout.workload().offset();
    Tensor memory =
        layout.arrays()
            ? device.wrap(new float[Math.toIntExact(offset + size)])
            : allocate(layout.type(), offset + size);
    for (long done = 0; done < size; done += block.size()) {
      long count = Math.min(block.size(), size - done);
      Span source =
          DeviceTensor.spanOf(block).slice(random.nextLong(block.size() - count + 1), count);
      copies.add(new Copy(source, DeviceTensor.spanOf(memory).slice(offset + done, count)));
    }
    return memory.slice(offset, shape.stream().mapToLong(Long::longValue).toArray());
  }

  private void drawBatches(long height) {
    long[] indices = random.longs((long) Variant.BATCHES * Variant.ROWS, 0, height).toArray();
    Tensor all = allocate(DType.I64, indices.length);
    all.copyFrom(0, MemorySegment.ofArray(indices));
    for (long start = 0; start < indices.length; start += Variant.ROWS) {
      batches.add(all.slice(start, Variant.ROWS));
    }
  }

  private Tensor allocate(DType type, long size) {
    owned.add(device.allocate(type, size));
    return owned.getLast();
  }

  /** The public API copies only from the host, which on a GPU would take most of the run. */
  private void run(List<Copy> copies) {
    Backend backend = BackendDevice.backendOf(device);
    for (int i = 0; i < copies.size(); i++) { // An iterator would count as the step's garbage.
      backend.copy(copies.get(i).source(), copies.get(i).target(), 0);
    }
    device.synchronize();
  }
}
