package dev.descent.benchmarks.harness;

import static java.util.Collections.nCopies;

import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;
import java.util.stream.Stream;

/**
 * The shapes of a model's tensors.
 *
 * @param offset how many elements past an aligned address each tensor starts
 */
public record Workload(String name, List<List<Long>> shapes, int offset) {
  public static final Workload GPT2 = new Workload("gpt2", gpt2());
  public static final Workload LORA = new Workload("lora", nCopies(192, shape(8, 768)));
  public static final Workload TINY = new Workload("tiny", nCopies(1000, shape(1024)));
  public static final Workload LARGE = new Workload("large", llama());

  public static final Workload ODD = new Workload("odd", oddLengths(150, 800_000));
  public static final Workload UNALIGNED = new Workload("unaligned", GPT2.shapes, 1);
  public static final Workload SKEWED = new Workload("skewed", skewed());

  public static final Workload MANY = new Workload("many", nCopies(10_000, shape(1024)));
  public static final Workload MORE = new Workload("more", nCopies(100_000, shape(1024)));

  public static final Workload TABLE = new Workload("table", List.of(shape(10_000_000, 64)));

  /** The 48 hidden matrices of GPT-2. */
  public static final Workload HIDDEN =
      new Workload("hidden", GPT2.shapes.stream().skip(2).filter(s -> s.size() == 2).toList());

  /** Those of one layer. */
  public static final Workload LAYER = new Workload("layer", HIDDEN.shapes.subList(0, 4));

  /** Small enough for the CUDA emulator, and large enough for compact storage. */
  public static final Workload REHEARSAL = new Workload("rehearsal", List.of(shape(65, 64)));

  private Workload(String name, List<List<Long>> shapes) {
    this(name, shapes, 0);
  }

  /** Returns the elements of one tensor. */
  public static long size(List<Long> shape) {
    return shape.stream().reduce(1L, Math::multiplyExact);
  }

  /** Returns the elements of all tensors. */
  public long elements() {
    return shapes.stream().mapToLong(Workload::size).sum();
  }

  private static List<Long> shape(long length) {
    return List.of(length);
  }

  private static List<Long> shape(long rows, long columns) {
    return List.of(rows, columns);
  }

  private static List<List<Long>> gpt2() {
    List<List<Long>> norm = nCopies(2, shape(768));
    List<List<Long>> shapes = new ArrayList<>(List.of(shape(50_257, 768), shape(1024, 768)));
    for (int layer = 0; layer < 12; layer++) {
      shapes.addAll(norm);
      shapes.addAll(List.of(shape(768, 2304), shape(2304), shape(768, 768), shape(768)));
      shapes.addAll(norm);
      shapes.addAll(List.of(shape(768, 3072), shape(3072), shape(3072, 768), shape(768)));
    }
    shapes.addAll(norm);
    return List.copyOf(shapes);
  }

  private static List<List<Long>> llama() {
    List<List<Long>> shapes = new ArrayList<>(List.of(shape(32_000, 2048)));
    for (int layer = 0; layer < 24; layer++) {
      shapes.addAll(nCopies(4, shape(2048, 2048)));
      shapes.addAll(List.of(shape(5504, 2048), shape(5504, 2048), shape(2048, 5504)));
      shapes.addAll(nCopies(2, shape(2048)));
    }
    shapes.addAll(List.of(shape(2048), shape(32_000, 2048)));
    return List.copyOf(shapes);
  }

  private static List<List<Long>> oddLengths(int count, long bound) {
    return new SplittableRandom(1).longs(count, 0, bound).mapToObj(n -> shape(n | 1)).toList();
  }

  private static List<List<Long>> skewed() {
    return Stream.concat(Stream.of(shape(60_000_001)), oddLengths(4000, 2000).stream()).toList();
  }
}
