package dev.descent.dl4j;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Tensor;
import java.lang.foreign.MemorySegment;
import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;
import org.bytedeco.javacpp.PointerPointer;
import org.nd4j.linalg.api.concurrency.AffinityManager;
import org.nd4j.linalg.api.concurrency.AffinityManager.Location;
import org.nd4j.linalg.api.memory.MemoryWorkspace;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.ops.executioner.OpExecutioner.ExecutionerType;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.indexing.NDArrayIndex;
import org.nd4j.nativeblas.NativeOps;
import org.nd4j.nativeblas.NativeOpsHolder;

/** ND4J's arrays as tensors of the device that holds them, with no copy. */
final class Nd4jMemory {
  /** DL4J drops updaters and networks without closing them. */
  static final Cleaner CLEANER = Cleaner.create();

  private Nd4jMemory() {}

  /** Opens the device on which ND4J works on this thread. */
  static Device openDevice() {
    return onCuda() ? Device.cuda(ordinal()) : Device.cpu(Nd4j.getEnvironment().maxMasterThreads());
  }

  static int ordinal() {
    return onCuda() ? Nd4j.getAffinityManager().getDeviceForCurrentThread() : 0;
  }

  /** Returns this thread's CUDA stream. ND4J hands out a pointer to its {@code cudaStream_t}. */
  static long stream() {
    if (!onCuda()) {
      return 0;
    }
    NativeOps ops = NativeOpsHolder.getInstance().getDeviceNativeOps();
    return new PointerPointer<>(ops.lcExecutionStream(ops.defaultLaunchContext())).get(0).address();
  }

  /** Returns where an array starts, on the host or on the GPU, or throws if it has been freed. */
  static long address(INDArray array) {
    checkAlive(array);
    // On the host, platformAddress() forgets a view's offset.
    return onCuda() ? array.data().platformAddress() : array.data().addressPointer().address();
  }

  /** Returns whether an array starts within a dense one that has not been freed. */
  static boolean contains(INDArray whole, INDArray part) {
    long offset = whole.wasClosed() ? -1 : address(part) - address(whole);
    return offset >= 0 && offset < whole.length() * whole.dataType().width();
  }

  /** Returns whether the elements lie side by side, in row-major ('c') or column-major order. */
  static boolean isDense(INDArray array, char order) {
    long expected = 1;
    for (int i = 0; i < array.rank(); i++) {
      int axis = order == 'c' ? array.rank() - 1 - i : i;
      if (array.size(axis) != 1 && array.stride(axis) != expected) {
        return false;
      }
      expected *= array.size(axis);
    }
    return true;
  }

  /** Returns a view of part of a dense vector. */
  static INDArray range(INDArray vector, long offset, long length) {
    return vector.reshape(vector.length()).get(NDArrayIndex.interval(offset, offset + length));
  }

  /** Describes an array as a vector. The caller reaches it only through {@link #run}. */
  static Tensor wrap(Device device, INDArray array) {
    long address = address(array);
    if (!isDense(array, 'c')) {
      throw new IllegalArgumentException(
          "An array of shape %s and strides %s is not contiguous, so it cannot be updated in place"
              .formatted(Arrays.toString(array.shape()), Arrays.toString(array.stride())));
    }
    DType type =
        switch (array.dataType()) {
          case FLOAT -> DType.F32;
          case HALF -> DType.F16;
          default ->
              throw new IllegalArgumentException(
                  "The data type is %s; Descent trains FLOAT and HALF".formatted(array.dataType()));
        };
    MemorySegment memory =
        MemorySegment.ofAddress(address).reinterpret(array.length() * type.bytes());
    return device.wrap(memory, type, array.length());
  }

  /**
   * Runs work that reads and writes arrays. On CUDA, ND4J keeps a host copy of each, and must be
   * told which of the two is newer.
   */
  static void run(List<INDArray> arrays, Runnable work) {
    AffinityManager affinity = Nd4j.getAffinityManager();
    for (INDArray array : arrays) {
      checkAlive(array);
      if (onCuda() && affinity.getActiveLocation(array) == Location.HOST) {
        affinity.ensureLocation(array, Location.DEVICE);
      }
    }
    try {
      work.run();
    } finally {
      arrays.forEach(array -> affinity.tagLocation(array, Location.DEVICE));
      Reference.reachabilityFence(work); // Keeps the owner from being cleaned.
    }
  }

  /** Runs the start-up check, on a view that an ND4J kernel and then the host have written. */
  static float[] probe(Device device, float[] values, Consumer<Tensor> update) {
    try (MemoryWorkspace _ = Nd4j.getMemoryManager().scopeOutOfWorkspaces()) {
      INDArray all = Nd4j.createFromArray(values).mul(1).putScalar(1, values[1]);
      INDArray view = range(all, 1, values.length - 1);
      run(List.of(view), () -> update.accept(wrap(device, view)));
      return all.toFloatVector();
    }
  }

  static void checkAlive(INDArray array) {
    if (array.wasClosed() || !array.isInScope()) {
      throw new IllegalStateException(
          "The parameters, gradients or updater state have been closed, or their workspace has");
    }
  }

  private static boolean onCuda() {
    return Nd4j.getExecutioner().type() == ExecutionerType.CUDA;
  }
}
