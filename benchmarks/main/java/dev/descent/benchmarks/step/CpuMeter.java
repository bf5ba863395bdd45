package dev.descent.benchmarks.step;

import static java.nio.ByteOrder.nativeOrder;

import dev.descent.DType;
import dev.descent.Device;
import dev.descent.Tensor;
import dev.descent.benchmarks.harness.Timer;
import dev.descent.benchmarks.harness.Work;
import java.lang.foreign.MemorySegment;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import jdk.incubator.vector.FloatVector;
import jdk.incubator.vector.VectorSpecies;

/** The CPU's bandwidth is that of threads that each negate their own memory in place. */
final class CpuMeter implements Meter {
  private static final VectorSpecies<Float> SPECIES = FloatVector.SPECIES_PREFERRED;

  /** All of memory as a constant, so that the loop compiles alike whatever else has run. */
  private static final MemorySegment ALL = MemorySegment.NULL.reinterpret(Long.MAX_VALUE);

  /**
   * Bytes of each stream in one call. Streams a round number apart would contend for the same cache
   * sets and memory banks, which halves the rate.
   */
  private static final int CHUNK = 64 * 251;

  /** A thread walks this many streams at once, as a rule does: one alone is slower. */
  private static final int STREAMS = 4;

  private final Tensor memory;
  private final int threads;

  CpuMeter(Device device, int threads) {
    this.memory = device.allocate(DType.U8, LARGEST_WORKING_SET);
    this.threads = threads;
    bandwidth(0, 0.4); // Has the JIT compile the loop.
  }

  @Override
  public Timer timer(Work work, int burst) {
    return Timer.of(work);
  }

  @Override
  public double bandwidth(long workingSet, double seconds) {
    long chunks = Math.min(workingSet, LARGEST_WORKING_SET) / threads / STREAMS / CHUNK;
    long stride = Math.max(1, chunks) * CHUNK;
    List<CompletableFuture<Double>> rates =
        IntStream.range(0, threads)
            .mapToObj(thread -> memory.slice(stride * STREAMS * thread, STREAMS * stride).address())
            .map(
                address ->
                    CompletableFuture.supplyAsync(
                        () -> rate(address, stride, seconds), Thread.ofPlatform()::start))
            .toList();
    return rates.stream().mapToDouble(CompletableFuture::join).sum();
  }

  /** Returns the rate of the median pass, as a step's time is the median step's. */
  private static double rate(long address, long stride, double seconds) {
    Work pass =
        () -> {
          for (long start = 0; start < stride; start += CHUNK) {
            negate(address + start, stride);
          }
        };
    return 2e3 * STREAMS * stride / Timer.of(pass).time(seconds).millis();
  }

  private static void negate(long address, long stride) {
    for (int offset = 0; offset < CHUNK; offset += SPECIES.vectorByteSize()) {
      for (int stream = 0; stream < STREAMS; stream++) {
        long at = address + stream * stride + offset;
        FloatVector.fromMemorySegment(SPECIES, ALL, at, nativeOrder())
            .neg()
            .intoMemorySegment(ALL, at, nativeOrder());
      }
    }
  }
}
