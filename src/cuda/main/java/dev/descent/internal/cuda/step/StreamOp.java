package dev.descent.internal.cuda.step;

import dev.descent.internal.cuda.CudaKernel;
import dev.descent.internal.cuda.Launch;
import dev.descent.internal.cuda.Struct;
import dev.descent.internal.plan.StepPart;
import java.util.BitSet;
import java.util.List;
import java.util.function.Predicate;

/** Work that a step queues, with all its arguments worked out beforehand. */
interface StreamOp {
  void queue(long stream);

  /** Queues the work for a part of a step, in which only these slots have gradients. */
  default void queuePart(StepPart part, BitSet slots, long stream) {
    queue(stream);
  }

  static StreamOp of(CudaKernel kernel, Struct arguments, int blocks) {
    Launch launch = kernel.newLaunch(arguments);
    return stream -> launch.run(blocks, Tables.THREADS, stream);
  }

  /** Returns a launch whose argument {@code flag} is set in some parts of a step. */
  static StreamOp flagged(
      CudaKernel kernel, Struct arguments, int blocks, String flag, Predicate<StepPart> isSet) {
    StreamOp plain = of(kernel, arguments.set(flag, false), blocks);
    StreamOp flagged = of(kernel, arguments.set(flag, true), blocks);
    return new StreamOp() {
      @Override
      public void queue(long stream) {
        plain.queue(stream);
      }

      @Override
      public void queuePart(StepPart part, BitSet slots, long stream) {
        (isSet.test(part) ? flagged : plain).queue(stream);
      }
    };
  }

  /** Returns work that a part of a step leaves out if none of the {@code members} is in it. */
  static StreamOp forSlots(BitSet members, List<StreamOp> ops) {
    StreamOp[] all = ops.toArray(StreamOp[]::new);
    return new StreamOp() {
      @Override
      public void queue(long stream) {
        for (StreamOp op : all) {
          op.queue(stream);
        }
      }

      @Override
      public void queuePart(StepPart part, BitSet slots, long stream) {
        if (members.intersects(slots)) {
          queue(stream);
        }
      }
    };
  }
}
