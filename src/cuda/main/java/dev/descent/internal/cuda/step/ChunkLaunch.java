package dev.descent.internal.cuda.step;

import dev.descent.internal.cuda.CudaKernel;
import dev.descent.internal.cuda.Launch;
import dev.descent.internal.plan.StepPart;
import java.util.BitSet;

/**
 * A kernel with one block for each chunk. A partial step launches it once for each run of
 * neighbouring slots that have gradients, so its cost does not grow with the rest of the model.
 */
final class ChunkLaunch implements StreamOp {
  private final Launch launch;
  private final Chunks chunks;
  private final long sums;
  private final long sumBytes;

  /**
   * Prepares the launch.
   *
   * @param sums where the first chunk's sums go, or 0 if the kernel leaves none
   * @param sumBytes the size of each chunk's sums
   */
  ChunkLaunch(Tables tables, CudaKernel kernel, Chunks chunks, long sums, long sumBytes) {
    this.launch = kernel.newLaunch(chunks.arguments(tables, sums));
    this.chunks = chunks;
    this.sums = sums;
    this.sumBytes = sums == 0 ? 0 : sumBytes;
  }

  @Override
  public void queue(long stream) {
    run(0, chunks.count(), stream);
  }

  @Override
  public void queuePart(StepPart part, BitSet slots, long stream) {
    int runStart = 0;
    for (int i = 0; i < chunks.slotCount(); i++) {
      if (!slots.get(chunks.slot(i))) {
        run(runStart, chunks.start(i), stream);
        runStart = chunks.start(i + 1);
      }
    }
    run(runStart, chunks.count(), stream);
  }

  private void run(int start, int end, long stream) {
    if (start < end) {
      launch
          .arguments()
          .set("chunks", chunks.addressOf(start))
          .set("chunkCount", end - start)
          .set("sums", sums + start * sumBytes);
      launch.run(end - start, Tables.THREADS, stream);
    }
  }
}
