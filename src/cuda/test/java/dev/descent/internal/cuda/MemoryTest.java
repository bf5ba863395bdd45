package dev.descent.internal.cuda;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.OutOfDeviceMemoryException;
import dev.descent.Tensor;
import dev.descent.internal.cuda.Emulator.Value;
import dev.descent.internal.device.DeviceTensor;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.Random;
import java.util.stream.Stream;
import jcuda.driver.JCudaDriver;
import org.junit.jupiter.api.Tag;
import org.junit.jupiter.api.Test;

class MemoryTest extends OnCuda {
  @Test
  void newMemoryIsZeroOnEveryStream() {
    Tensor x = device.allocate(DType.F32, 100);
    try (CudaStream stream = cuda.newStream()) {
      probe("add", x.address(), 100, 1).run(1, 128, stream.handle());
      assertThat(x.toFloatArray()).containsOnly(1);
    }
    assertThat(x.address() % 64).isZero();
  }

  @Test
  void emptyTensorsNeedNoMemory() {
    Tensor empty = device.allocate(DType.F32, 3, 0);
    empty.copyFrom(new float[0]);
    assertThat(empty.toFloatArray()).isEmpty();
    assertThat(device.wrap(MemorySegment.NULL, DType.F32, 0).toFloatArray()).isEmpty();
  }

  @Test
  void copiesTakeAnyKindOfSegmentAndSpanSeveralStages() {
    int[] values = new Random(1).ints(2_300_001).toArray();
    Tensor x = device.allocate(DType.I32, values.length);
    x.copyFrom(0, MemorySegment.ofArray(values).asReadOnly());
    MemorySegment bytes = MemorySegment.ofArray(new byte[4 * values.length + 1]).asSlice(1);
    x.copyTo(0, bytes);
    assertThat(bytes.mismatch(MemorySegment.ofArray(values))).isEqualTo(-1);
    MemorySegment freed;
    try (Arena arena = Arena.ofConfined()) {
      freed = arena.allocate(JAVA_INT, 2);
      x.copyTo(values.length - 2, freed);
      assertThat(freed.getAtIndex(JAVA_INT, 1)).isEqualTo(values[values.length - 1]);
    }
    assertThatThrownBy(() -> x.copyFrom(0, freed)).isInstanceOf(IllegalStateException.class);
  }

  @Test
  void outOfMemoryLeavesTheDeviceUsable() {
    Tensor kept = floats(1, 2);
    long total = cuda.memoryInfo().total();
    assertThatThrownBy(() -> device.allocate(DType.F32, total))
        .isInstanceOf(OutOfDeviceMemoryException.class)
        .hasMessageContaining("%,d bytes".formatted(4 * total))
        .hasMessageContaining("are free");
    assertThat(kept.toFloatArray()).containsExactly(1, 2);
    assertThat(floats(3).toFloatArray()).containsExactly(3);
  }

  @Test
  @NeedsCuda(emulator = true)
  void errorsAreTheSameWithJCudasExceptionsOn() {
    JCudaDriver.setExceptionsEnabled(true);
    try (var _ = Emulator.leaveFree(100)) {
      assertThatThrownBy(() -> device.allocate(DType.F32, 26))
          .isInstanceOf(OutOfDeviceMemoryException.class);
      assertThat(device.allocate(DType.F32, 25).toFloatArray()).containsOnly(0);
    } finally {
      JCudaDriver.setExceptionsEnabled(false);
    }
  }

  @Test
  @NeedsCuda(emulator = true)
  void nothingLeaks() {
    List<Long> before = live();
    try (Device other = Device.cuda(0);
        Arena arena = Arena.ofConfined();
        CudaStream stream = cuda.newStream();
        var _ = cuda.newEvent();
        var _ = CudaGraph.capture(stream, () -> {})) {
      other.allocate(DType.BF16, 1000);
      cuda.allocatePinned(64, arena);
      assertThat(Emulator.liveBytes()).isEqualTo(before.getFirst() + 2000);
    }
    Arena closed = Arena.ofConfined();
    closed.close();
    assertThatThrownBy(() -> cuda.allocate(64, closed)).isInstanceOf(IllegalStateException.class);
    assertThat(live()).isEqualTo(before);
  }

  @Test
  @NeedsCuda(emulator = true)
  void freeingWaitsForTheDevice() {
    Tensor x = floats(1);
    assertThat(Emulator.count(x::close).waits()).isEqualTo(1);
  }

  @Test
  @NeedsCuda(emulator = true)
  void memoryClosedDuringACaptureIsFreedLater() {
    long before = Emulator.liveBytes();
    Tensor x = floats(1);
    try (CudaStream stream = cuda.newStream()) {
      assertThatThrownBy(() -> CudaGraph.capture(stream, x::close)).hasMessageContaining("capture");
    }
    device.close();
    assertThat(Emulator.liveBytes()).isEqualTo(before);
  }

  @Test
  void aBareAddressInsideAnAllocationIsAdopted() {
    Tensor pool = floats(counting(1000));
    MemorySegment part = MemorySegment.ofAddress(pool.address() + 4 * 997);
    Tensor view = device.wrap(part, DType.F32, 3);
    assertThat(view.toFloatArray()).containsExactly(997, 998, 999);
    view.close();
    assertThat(pool.toFloatArray()).hasSize(1000);
    assertThatIllegalArgumentException()
        .isThrownBy(() -> device.wrap(part, DType.F32, 1 << 24))
        .withMessageContaining("the allocation ends");
    assertThatIllegalArgumentException()
        .isThrownBy(() -> device.wrap(part.reinterpret(8), DType.F32, 3))
        .withMessageContaining("the segment has 8");
  }

  @Test
  void adoptedMemoryKeepsItsOwnersScope() {
    Tensor owner = floats(1, 2);
    Tensor view = device.wrap(DeviceTensor.spanOf(owner).memory(), DType.F32, 2);
    owner.close();
    assertThatThrownBy(view::toFloatArray).isInstanceOf(IllegalStateException.class);
  }

  @Test
  void hostMemoryIsRefused() {
    assertThatIllegalArgumentException()
        .isThrownBy(() -> device.wrap(new float[4]))
        .withMessageContaining("Java heap");
    try (Arena arena = Arena.ofConfined()) {
      for (MemorySegment host :
          List.of(
              arena.allocate(16, 16), cuda.allocatePinned(16, arena).host(), MemorySegment.NULL)) {
        assertThatIllegalArgumentException()
            .isThrownBy(() -> device.wrap(host, DType.F32, 4))
            .withMessageContaining("not device memory");
      }
    }
  }

  @Test
  @NeedsCuda(emulator = true)
  void aTensorMaySpanTheMappingsOfAnExpandableSegment() {
    MemorySegment inside = MemorySegment.ofAddress(floats(counting(1000)).address() + 40);
    try (var _ = Emulator.set(Value.MAPPING_BYTES, 256)) {
      assertThat(device.wrap(inside, DType.F32, 990).toFloatArray()).endsWith(999);
      assertThatIllegalArgumentException()
          .isThrownBy(() -> device.wrap(inside, DType.F32, 991))
          .withMessageContaining("ends 3960 bytes after");
    }
  }

  @Test
  @NeedsCuda(emulator = true)
  void anotherDevicesMemoryIsRefused() {
    try (var _ = Emulator.set(Value.DEVICES, 2);
        Device second = Device.cuda(1)) {
      MemorySegment theirs = MemorySegment.ofAddress(second.allocate(DType.F32, 4).address());
      assertThat(second.wrap(theirs, DType.F32, 4).size()).isEqualTo(4);
      assertThatIllegalArgumentException()
          .isThrownBy(() -> device.wrap(theirs, DType.F32, 4))
          .withMessageContaining("on cuda:1, not cuda:0");
    }
  }

  @Test
  @Tag("huge")
  void copiesAndConversionsReachPastTwoBillionElements() {
    long size = (1L << 31) + 9;
    Tensor source = device.allocate(DType.BF16, size);
    Tensor target = device.allocate(DType.F16, size);
    source.slice(size - 10, 10).copyFrom(counting(10));
    cuda.copy(DeviceTensor.spanOf(source), DeviceTensor.spanOf(target), 0);
    assertThat(target.slice(size - 10, 10).toFloatArray()).containsExactly(counting(10));
    target.close();
    try (Arena arena = Arena.ofConfined()) {
      MemorySegment host = arena.allocate((1L << 31) + 2);
      host.set(JAVA_BYTE, host.byteSize() - 1, (byte) 0x40);
      source.copyFrom(0, host);
      assertThat(source.slice(1L << 30, 1).toFloatArray()).containsExactly(2);
      source.copyTo(0, host.fill((byte) 0));
      assertThat(host.get(JAVA_BYTE, host.byteSize() - 1)).isEqualTo((byte) 0x40);
    }
  }

  private static List<Long> live() {
    return Stream.of(Value.LIVE_BYTES, Value.LIVE_HOST_BYTES, Value.LIVE_HANDLES)
        .map(Emulator::get)
        .toList();
  }
}
