package dev.descent.distributed.internal.nccl;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import dev.descent.DType;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.Launch;
import dev.descent.internal.cuda.Struct;
import dev.descent.internal.cuda.StructType;
import dev.descent.internal.memory.Span;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * Launches {@code move.cu}, which copies, widens or sums up to {@link #MAX_RUNS} runs of elements
 * at once. Any thread may use it.
 */
final class RunMover {
  /** As many as a launch's arguments can hold. */
  static final int MAX_RUNS = 127;

  // As in move.cu, where a kind of 0 copies, and the next three read these types.
  private static final int THREADS = 256;
  private static final long BLOCK_BYTES = 16384;
  private static final List<DType> SUMMED_TYPES = List.of(DType.F32, DType.BF16, DType.F16);
  private static final int ADDS_TO_TARGET = 4;
  private static final StructType MOVE_ARGS =
      StructType.in("move.cu", "MoveArgs")
          .int32("count", "terms")
          .int64("strideBytes")
          .array("sources", ADDRESS, MAX_RUNS)
          .array("targets", ADDRESS, MAX_RUNS)
          .array("targetBytes", JAVA_LONG, MAX_RUNS)
          .array("firstBlocks", JAVA_INT, MAX_RUNS)
          .array("kinds", JAVA_INT, MAX_RUNS);

  /**
   * One run.
   *
   * @param source null for zeros
   * @param target as long as the source. It is F32, unless this is a plain copy
   * @param adds whether the result is added to the target instead of replacing it
   */
  record Move(@Nullable Span source, Span target, boolean adds) {
    Move(@Nullable Span source, Span target) {
      this(source, target, false);
    }
  }

  private final Launch launch;

  RunMover(CudaBackend cuda) {
    launch = cuda.kernel(RunMover.class, "move", "move_runs").newLaunch(MOVE_ARGS);
  }

  /** Queues the moves. */
  void move(List<Move> moves, long stream) {
    sum(moves, 1, 0, stream);
  }

  /** Queues moves whose sources are each the first of some terms that lie a stride apart. */
  synchronized void sum(List<Move> moves, int terms, long strideBytes, long stream) {
    Struct arguments = launch.arguments().set("terms", terms).set("strideBytes", strideBytes);
    for (int first = 0; first < moves.size(); first += MAX_RUNS) {
      int count = Math.min(MAX_RUNS, moves.size() - first);
      long blocks = 0;
      for (int i = 0; i < count; i++) {
        Move move = moves.get(first + i);
        long bytes = move.target().memory().byteSize();
        arguments.set("sources", i, move.source()).set("targets", i, move.target());
        arguments.set("targetBytes", i, bytes).set("firstBlocks", i, blocks);
        arguments.set("kinds", i, kind(move, terms));
        blocks += Math.ceilDiv(bytes, BLOCK_BYTES);
      }
      if (blocks > 0) {
        arguments.set("count", count);
        launch.run(Math.toIntExact(blocks), THREADS, stream);
      }
    }
  }

  private static int kind(Move move, int terms) {
    Span source = move.source();
    DType target = move.target().type();
    if (source == null || (source.type() == target && terms == 1 && !move.adds())) {
      return 0;
    }
    if (target != DType.F32 || !SUMMED_TYPES.contains(source.type())) {
      throw new IllegalArgumentException("Cannot sum " + source.type() + " into " + target);
    }
    return 1 + SUMMED_TYPES.indexOf(source.type()) + (move.adds() ? ADDS_TO_TARGET : 0);
  }
}
