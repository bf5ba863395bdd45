package dev.descent.distributed.internal.nccl;

import static dev.descent.contract.Fixtures.bytes;
import static dev.descent.contract.Fixtures.gaussian;
import static dev.descent.contract.Fixtures.tensor;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Tensor;
import dev.descent.distributed.internal.nccl.RunMover.Move;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.Emulator;
import dev.descent.internal.cuda.NeedsCuda;
import dev.descent.internal.device.BackendDevice;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.memory.Span;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

/** The kernel that packs and sums a round. It needs no NCCL, and so runs on any one GPU. */
@NeedsCuda
class RunMoverTest {
  /** In fp32 elements, these lie on both sides of a wide load and of a block. */
  private static final int[] SIZES = {1, 0, 3, 4, 5, 4095, 4096, 4097, 8200};

  private static final int ROOM = 1 << 16;

  private final Device device = Device.cuda(0);
  private final RunMover mover = new RunMover((CudaBackend) BackendDevice.backendOf(device));

  @AfterEach
  void close() {
    device.close();
  }

  @ParameterizedTest
  @CsvSource({"F32, 1", "F32, 3", "BF16, 1", "BF16, 8", "F16, 2"})
  void termsAreAddedInFp32InTheOrderOfTheRanks(DType type, int ranks) {
    Tensor terms = tensor(device, type, gaussian(1, ranks * ROOM));
    float[] values = terms.toFloatArray();
    float[] expected = gaussian(2, ROOM);
    Tensor sums = tensor(device, DType.F32, expected);
    SplittableRandom random = new SplittableRandom(ranks);
    List<Move> moves = new ArrayList<>();
    int next = 0;
    for (int misalignment = 0; misalignment < 2; misalignment++) {
      for (int size : SIZES) {
        int first = Math.ceilDiv(next, 8) * 8 + misalignment;
        boolean adds = random.nextBoolean();
        moves.add(new Move(span(terms, first, size), span(sums, first, size), adds));
        for (next = first; next < first + size; next++) {
          float sum = values[next];
          for (int rank = 1; rank < ranks; rank++) {
            sum += values[rank * ROOM + next];
          }
          expected[next] = adds ? expected[next] + sum : sum;
        }
      }
    }
    mover.sum(moves, ranks, (long) ROOM * type.bytes(), 0);
    assertThat(sums.toFloatArray()).isEqualTo(expected);
  }

  @ParameterizedTest
  @CsvSource({"0, 0", "4, 0", "0, 2", "1, 3"})
  void bytesAreCopiedOrClearedAtAnyAlignment(int sourceOffset, int targetOffset) {
    Tensor source = randomBytes(1);
    Tensor target = randomBytes(2);
    byte[] expected = bytes(target);
    List<Move> moves = new ArrayList<>();
    int next = 0;
    for (int size : new int[] {1, 15, 16, 17, 16383, 16384, 16385, 40001}) {
      for (boolean clears : new boolean[] {false, true}) {
        Span from = clears ? null : span(source, next + sourceOffset, size);
        moves.add(new Move(from, span(target, next + targetOffset, size)));
        byte[] given = clears ? new byte[expected.length] : bytes(source);
        System.arraycopy(given, next + sourceOffset, expected, next + targetOffset, size);
        next += (size / 16 + 2) * 16;
      }
    }
    mover.move(moves, 0);
    assertThat(bytes(target)).isEqualTo(expected);
  }

  @ParameterizedTest
  @CsvSource({"0, 0", "127, 1", "128, 2"})
  void aLaunchTakesAsManyRunsAsItsArgumentsHold(int runs, int launches) {
    float[] values = gaussian(0, 128);
    Tensor source = tensor(device, DType.F32, values);
    Tensor target = device.allocate(DType.F32, 128);
    List<Move> moves = new ArrayList<>();
    float[] expected = new float[128];
    for (int i = 0; i < runs; i++) {
      moves.add(new Move(span(source, i, 1), span(target, 127 - i, 1)));
      expected[127 - i] = values[i];
    }
    if (Emulator.isActive()) {
      assertThat(Emulator.count(() -> mover.move(moves, 0)).launches()).isEqualTo(launches);
    } else {
      mover.move(moves, 0);
    }
    assertThat(target.toFloatArray()).isEqualTo(expected);
  }

  @Test
  void nothingIsNarrowed() {
    Span wide = DeviceTensor.spanOf(device.allocate(DType.F32, 1));
    Span narrow = DeviceTensor.spanOf(device.allocate(DType.BF16, 1));
    assertThatThrownBy(() -> mover.move(List.of(new Move(wide, narrow)), 0))
        .hasMessage("Cannot sum F32 into BF16");
  }

  private Tensor randomBytes(long seed) {
    byte[] bytes = new byte[3 * ROOM];
    new SplittableRandom(seed).nextBytes(bytes);
    Tensor tensor = device.allocate(DType.U8, bytes.length);
    tensor.copyFrom(0, MemorySegment.ofArray(bytes));
    return tensor;
  }

  private static Span span(Tensor tensor, int first, int size) {
    return DeviceTensor.spanOf(tensor).slice(first, size);
  }
}
