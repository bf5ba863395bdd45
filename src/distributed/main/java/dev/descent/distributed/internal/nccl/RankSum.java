package dev.descent.distributed.internal.nccl;

import dev.descent.DType;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.Launch;
import dev.descent.internal.cuda.StructType;
import dev.descent.internal.memory.Span;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;

/** Launches {@code sum.cu}, which adds the workers' gradients in fp32. */
final class RankSum {
  private static final int THREADS = 256;
  private static final int ELEMENTS_PER_BLOCK = THREADS * 4;
  private static final StructType SUM_ARGS =
      StructType.in("sum.cu", "SumArgs")
          .pointer("terms", "sums")
          .int64("size", "strideBytes", "workers", "accumulates");

  private final Map<DType, Launch> launches = new EnumMap<>(DType.class);

  /** Takes the distance from one worker's gradient to the next one's. */
  RankSum(CudaBackend cuda, int workers, long strideBytes) {
    for (DType type : List.of(DType.F32, DType.BF16, DType.F16)) {
      Launch launch = cuda.kernel(RankSum.class, "sum", "sum_" + type.name()).newLaunch(SUM_ARGS);
      launch.arguments().set("strideBytes", strideBytes).set("workers", workers);
      launches.put(type, launch);
    }
  }

  /** Queues the sum of all workers' gradients, given that of worker 0. */
  void run(Span firstTerm, Span sums, boolean accumulates, long stream) {
    Launch launch = Objects.requireNonNull(launches.get(firstTerm.type()));
    launch.arguments().set("terms", firstTerm).set("sums", sums).set("size", sums.size());
    launch.arguments().set("accumulates", accumulates ? 1 : 0);
    launch.run(Math.toIntExact(Math.ceilDiv(sums.size(), ELEMENTS_PER_BLOCK)), THREADS, stream);
  }
}
