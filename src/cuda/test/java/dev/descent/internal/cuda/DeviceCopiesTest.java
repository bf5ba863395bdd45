package dev.descent.internal.cuda;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIllegalArgumentException;

import dev.descent.DType;
import dev.descent.Tensor;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.memory.Span;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class DeviceCopiesTest extends OnCuda {
  @ParameterizedTest
  @CsvSource({"F32,BF16", "F32,F16", "BF16,F32", "BF16,F16", "F16,F32", "F16,BF16", "F16,F16"})
  void everyPatternConvertsAsOnTheHost(DType from, DType to) {
    // For fp32: every upper half, with lower halves at and around the ties of both narrow types.
    int[] lowerHalves = {0, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001};
    int[] wide = new int[65536 * lowerHalves.length];
    Arrays.setAll(wide, i -> i << 16 | lowerHalves[i >> 16]);
    short[] narrow = new short[65536];
    for (int i = 0; i < narrow.length; i++) {
      narrow[i] = (short) i;
    }
    Span values =
        new Span(
            from == DType.F32 ? MemorySegment.ofArray(wide) : MemorySegment.ofArray(narrow), from);
    int size = (int) values.size();
    Span converted = new Span(MemorySegment.ofArray(new byte[size * to.bytes()]), to);
    values.convertTo(converted);
    float[] expected = new float[size];
    converted.convertTo(new Span(MemorySegment.ofArray(expected), DType.F32));

    Tensor source = device.allocate(from, size);
    Tensor target = device.allocate(to, size);
    source.copyFrom(0, values.memory());
    copy(source, target);

    assertThat(Arrays.mismatch(target.toFloatArray(), expected)).isEqualTo(-1);
  }

  @ParameterizedTest
  @CsvSource({"0,0", "1,0", "0,1", "4,8"})
  void oddLengthsAndOffsetsLeaveTheNeighboursAlone(int sourceOffset, int targetOffset) {
    Tensor source = floats(counting(80));
    for (int length = 0; length <= 67; length++) {
      Tensor target = device.allocate(DType.BF16, 80);
      copy(source.slice(sourceOffset, length), target.slice(targetOffset, length));
      float[] expected = new float[80];
      System.arraycopy(counting(80), sourceOffset, expected, targetOffset, length);
      assertThat(target.toFloatArray()).containsExactly(expected);
    }
  }

  @Test
  void mismatchesAreRefused() {
    assertThatIllegalArgumentException().isThrownBy(() -> copy(floats(1), floats(1, 2)));
    assertThatIllegalArgumentException()
        .isThrownBy(() -> copy(floats(1), device.allocate(DType.F64, 1)))
        .withMessageContaining("F32 to F64");
  }

  private void copy(Tensor source, Tensor target) {
    cuda.copy(DeviceTensor.spanOf(source), DeviceTensor.spanOf(target), 0);
  }
}
