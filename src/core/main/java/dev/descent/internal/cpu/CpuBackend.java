package dev.descent.internal.cpu;

import dev.descent.DType;
import dev.descent.internal.backend.Backend;
import dev.descent.internal.cpu.frame.CopyLoops;
import dev.descent.internal.cpu.frame.Operand;
import dev.descent.internal.cpu.frame.Program;
import dev.descent.internal.cpu.solve.CpuSpace;
import dev.descent.internal.cpu.threads.ThreadPool;
import dev.descent.internal.cpu.trace.Operands;
import dev.descent.internal.memory.ArenaKeepAlive;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.Engine;
import dev.descent.internal.plan.Plan;
import dev.descent.internal.plan.ScratchDemand;
import dev.descent.internal.plan.Slot;
import dev.descent.internal.solve.Allocator;
import dev.descent.internal.solve.Space;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.List;
import org.jspecify.annotations.Nullable;

/** Host memory and a thread pool. */
public final class CpuBackend implements Backend {
  private final ThreadPool pool;

  /** Any thread may copy, and each needs workspaces of its own. */
  private final ThreadLocal<TaskRunner> copiers;

  public CpuBackend(int threads) {
    pool = new ThreadPool(threads);
    copiers = ThreadLocal.withInitial(() -> new TaskRunner(pool));
  }

  public ThreadPool pool() {
    return pool;
  }

  @Override
  public String description() {
    int threads = pool.threads();
    return "cpu (" + threads + (threads == 1 ? " thread)" : " threads)");
  }

  @Override
  public boolean isHost() {
    return true;
  }

  @Override
  public MemorySegment allocate(long bytes, Arena arena) {
    return HostMemory.allocate(bytes, arena);
  }

  @Override
  public MemorySegment adopt(MemorySegment memory, long bytes) {
    if (memory.byteSize() < bytes) {
      throw new IllegalArgumentException(
          "The shape needs %d bytes, but the segment has %d".formatted(bytes, memory.byteSize()));
    }
    return memory.asSlice(0, bytes);
  }

  @Override
  public void upload(MemorySegment host, MemorySegment device) {
    device.copyFrom(host);
  }

  @Override
  public void download(MemorySegment device, MemorySegment host) {
    host.copyFrom(device);
  }

  @Override
  public void copy(Span source, Span target, long stream) {
    if (source.type() == target.type()) {
      target.memory().copyFrom(source.memory());
    } else {
      runKeepingAlive(CopyLoops.assign(source, target), 1, source, target, null);
    }
  }

  /**
   * Does target = first + second, for equally long spans that are each F32, BF16 or F16. The target
   * may be one of the terms.
   */
  public void add(Span first, Span second, Span target) {
    runKeepingAlive(CopyLoops.sum(first, second, target), 1, first, target, second);
  }

  @Override
  public void addToMaster(float factor, Span source, Slot slot, long stream) {
    Program program = CopyLoops.addToMaster(source, slot.weight(), slot.layout().weightFormat());
    runKeepingAlive(program, factor, source, slot.weight(), slot.extra());
  }

  @Override
  public void clear(Span target, long stream) {
    target.memory().fill((byte) 0);
  }

  @Override
  public Engine engine(Plan plan) {
    return new CpuEngine(plan, pool);
  }

  @Override
  public long scratchBytes(List<ScratchDemand> parameters) {
    return WholeTensors.scratchBytes(parameters, pool.threads())
        + parameters.stream()
            .filter(p -> p.sparseRows() >= 0)
            .mapToLong(p -> SparseTable.scratchBytes((int) p.sparseRows(), p.shape().get(1)))
            .sum();
  }

  @Override
  public Space<Span> solverSpace(DType type, long size, Allocator<Span> allocator) {
    return CpuSpace.ofSpans(type, size, allocator, pool);
  }

  @Override
  public void synchronize() {
    // Work on the CPU is complete when the call that started it returns.
  }

  @Override
  public void close() {
    pool.close();
  }

  private void runKeepingAlive(
      Program program, float factor, Span source, Span target, @Nullable Span extra) {
    ArenaKeepAlive.whileAlive(
        new MemorySegment[] {
          source.memory(), target.memory(), (extra == null ? target : extra).memory()
        },
        () -> run(program, factor, source, target, extra));
  }

  private void run(Program program, float factor, Span source, Span target, @Nullable Span extra) {
    Operands operands = new Operands();
    operands.factor = factor;
    operands.place(Operand.GRADIENT, source);
    operands.place(Operand.WEIGHT, target);
    if (extra != null) {
      operands.place(Operand.EXTRA, extra);
    }
    TaskRunner runner = copiers.get();
    long size = source.size();
    runner.run(
        Math.toIntExact(Math.ceilDiv(size, Partition.TASK)),
        (task, thread) -> {
          long start = (long) task * Partition.TASK;
          int count = (int) Math.min(Partition.TASK, size - start);
          program.run(operands, start, start, count, runner.workspace(thread));
        });
  }
}
