package dev.descent.cli.model;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Tensor;
import dev.descent.cli.data.Examples;
import java.lang.foreign.MemorySegment;
import java.util.SplittableRandom;
import java.util.stream.IntStream;

/**
 * A data set in device memory, with its shuffled order and each example's latest loss and result.
 * Everything that a step needs is there already, so no step waits for a copy. The memory is freed
 * with the device.
 */
public final class Feed {
  final int width;
  final int classes;
  final Tensor pixels;
  final Tensor labels;
  final Tensor order;
  final Tensor losses;
  final Tensor hits;

  /** Copies examples to a device, in their own order. */
  public Feed(Device device, Examples examples) {
    int count = examples.count();
    width = examples.width();
    classes = examples.classes();
    pixels = device.allocate(DType.U8, count, width);
    labels = device.allocate(DType.U8, count);
    order = device.allocate(DType.I32, count);
    losses = device.allocate(DType.F32, count);
    hits = device.allocate(DType.F32, count);
    pixels.copyFrom(0, examples.pixels());
    labels.copyFrom(0, examples.labels());
    order.copyFrom(0, MemorySegment.ofArray(IntStream.range(0, count).toArray()));
  }

  /** Returns the number of examples. */
  public int count() {
    return (int) order.size();
  }

  /** Sets an order that depends on the seed and the epoch alone. Waits for the device. */
  public void shuffle(long seed, int epoch) {
    SplittableRandom random = new SplittableRandom(new SplittableRandom(seed).nextLong() + epoch);
    int[] shuffled = new int[count()];
    for (int i = 0; i < shuffled.length; i++) {
      int other = random.nextInt(i + 1);
      shuffled[i] = shuffled[other];
      shuffled[other] = i;
    }
    order.copyFrom(0, MemorySegment.ofArray(shuffled));
  }

  /** Returns the score of a pass that has covered every position. Waits for the device. */
  public Score score() {
    return new Score(mean(losses), mean(hits));
  }

  private static double mean(Tensor tensor) {
    double sum = 0;
    for (float value : tensor.toFloatArray()) {
      sum += value;
    }
    return sum / tensor.size();
  }
}
