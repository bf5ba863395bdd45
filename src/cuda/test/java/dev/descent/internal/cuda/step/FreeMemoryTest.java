package dev.descent.internal.cuda.step;

import static dev.descent.contract.Fixtures.builderOf;
import static dev.descent.contract.Fixtures.gaussian;
import static dev.descent.contract.Fixtures.parameter;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Optimizer;
import dev.descent.OutOfDeviceMemoryException;
import dev.descent.Parameter;
import dev.descent.Rule;
import dev.descent.Storage;
import dev.descent.Tensor;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.Emulator;
import dev.descent.internal.cuda.NeedsCuda;
import dev.descent.internal.device.BackendDevice;
import java.util.List;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

/** The driver's own count of free memory, which holds only while nothing else uses the GPU. */
@NeedsCuda
@Tag("alone")
class FreeMemoryTest {
  private final Device device = Device.cuda(0);

  @AfterEach
  void close() {
    device.close();
  }

  @Test
  void aThousandOptimizersLeaveAsMuchFree() {
    Tensor rows = device.allocate(DType.I32, 3);
    Tensor table = device.allocate(DType.F32, 4, 2);
    Optimizer.Builder builder =
        Optimizer.builder(device)
            .add(Rule.adamW(1), List.of(matrix("compact", 64)), Storage.COMPACT)
            .add(Rule.lamb(1), List.of(matrix("lamb", 8)))
            .add(Rule.muon(1), List.of(matrix("muon", 8)))
            .add(
                Rule.adam(1),
                List.of(Parameter.sparse("table", table, rows, device.allocate(DType.F32, 3, 2))))
            .clipNorm(1);
    stepOnce(builder); // The driver keeps the kernels that this loads.
    long before = free();
    for (int i = 0; i < 1000; i++) {
      if (i % 10 == 0) {
        stepOnce(builder);
      } else {
        builder.build().close();
      }
    }
    assertThat(free()).isEqualTo(before);
  }

  @Test
  void stateThatDoesNotFitIsRefusedAndASmallerOneThenWorks() {
    try (Emulator.Setting _ = Emulator.isActive() ? Emulator.leaveFree(1 << 20) : null) {
      // The weights, the gradients and one state fit. A second state does not.
      long size = free() * 3 / 10 / Float.BYTES;
      Tensor weight = device.allocate(DType.F32, size);
      Parameter parameter = new Parameter("w", weight, device.allocate(DType.F32, size));
      parameter.gradient().slice(size - 1, 1).copyFrom(new float[] {1});
      stepOnce(builderOf(Rule.sgd(1), parameter));
      long before = free();
      assertThatThrownBy(builderOf(Rule.adam(1), parameter)::build)
          .isInstanceOf(OutOfDeviceMemoryException.class);
      assertThat(free()).isEqualTo(before);
      stepOnce(builderOf(Rule.momentum(1), parameter));
      assertThat(weight.slice(size - 2, 2).toFloatArray()).containsExactly(0, -2);
    }
  }

  private Parameter matrix(String name, int side) {
    return parameter(device, name, DType.BF16, gaussian(0, side * side), side, side);
  }

  private static void stepOnce(Optimizer.Builder builder) {
    try (Optimizer optimizer = builder.build()) {
      optimizer.step();
    }
  }

  private long free() {
    return ((CudaBackend) BackendDevice.backendOf(device)).memoryInfo().free();
  }
}
