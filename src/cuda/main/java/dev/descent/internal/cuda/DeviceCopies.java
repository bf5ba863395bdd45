package dev.descent.internal.cuda;

import dev.descent.DType;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.Slot;
import dev.descent.internal.plan.WeightFormat;
import java.util.EnumMap;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import jcuda.driver.JCudaDriver;

/** Copies within a device. Those that change the type run {@code kernels/copy.cu}. */
final class DeviceCopies {
  private static final List<DType> CONVERTIBLE = List.of(DType.F32, DType.BF16, DType.F16);
  private static final int THREADS = Build.tuning("kThreads");
  private static final int ELEMENTS_PER_BLOCK = THREADS * 8;
  private static final int BLOCKS_PER_MULTIPROCESSOR = 32;

  private record Conversion(DType from, DType to) {}

  private final Context context;
  private final int maxBlocks;
  private final Map<Conversion, Launch> conversions = new HashMap<>();
  private final Map<WeightFormat, Launch> sums = new EnumMap<>(WeightFormat.class);

  DeviceCopies(Context context, Modules modules, int multiprocessors) {
    this.context = context;
    this.maxBlocks = multiprocessors * BLOCKS_PER_MULTIPROCESSOR;
    for (WeightFormat format : WeightFormat.values()) {
      CudaKernel sum = modules.kernel(DeviceCopies.class, "copy", "add_to_master_" + format);
      sums.put(format, sum.newLaunch(Structs.COPY_ARGS));
    }
    for (DType from : CONVERTIBLE) {
      for (DType to : CONVERTIBLE) {
        if (from != to) {
          CudaKernel kernel =
              modules.kernel(
                  DeviceCopies.class, "copy", "convert_" + from.name() + "_" + to.name());
          conversions.put(new Conversion(from, to), kernel.newLaunch(Structs.COPY_ARGS));
        }
      }
    }
  }

  void copy(Span source, Span target, long stream) {
    if (source.size() != target.size()) {
      throw new IllegalArgumentException(
          "Cannot copy %d elements to %d".formatted(source.size(), target.size()));
    }
    if (source.size() == 0) {
      return;
    }
    if (source.type() != target.type()) {
      convert(source, target, stream);
    } else if (source.address() != target.address()) {
      context.call(
          "Copying on the device",
          () ->
              JCudaDriver.cuMemcpyAsync(
                  Handles.pointer(target.address()),
                  Handles.pointer(source.address()),
                  source.memory().byteSize(),
                  Handles.stream(stream)));
    }
  }

  synchronized void addToMaster(float factor, Span source, Slot slot, long stream) {
    if (source.size() > 0) {
      Launch launch = Objects.requireNonNull(sums.get(slot.layout().weightFormat()));
      launch.arguments().set("factor", factor).set("extra", slot.extra());
      run(launch, source, slot.weight(), stream);
    }
  }

  private synchronized void convert(Span source, Span target, long stream) {
    Launch launch = conversions.get(new Conversion(source.type(), target.type()));
    if (launch == null) {
      throw new IllegalArgumentException(
          "The device cannot convert " + source.type() + " to " + target.type());
    }
    run(launch, source, target, stream);
  }

  private void run(Launch launch, Span source, Span target, long stream) {
    launch.arguments().set("source", source).set("target", target).set("size", source.size());
    long blocks = Math.ceilDiv(source.size(), ELEMENTS_PER_BLOCK);
    launch.run((int) Math.min(blocks, maxBlocks), THREADS, stream);
  }
}
