package dev.descent.distributed.internal.nccl;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;

import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.PinnedBuffer;
import java.lang.foreign.Arena;
import java.lang.invoke.VarHandle;

/**
 * Shows the host whether a stream is stuck between two marks. The stream writes to pinned memory.
 * Unlike events, that works in a replayed graph, and reading it cannot spoil a capture.
 */
final class StreamHeartbeat implements AutoCloseable {
  private static final VarHandle CELL = JAVA_BYTE.varHandle();

  /** 1 while the stream is between the marks. */
  private static final long BUSY = 0;

  /** Set by the stream at each end, and cleared by the host. */
  private static final long MOVED = 1;

  private final CudaBackend cuda;
  private final Arena arena = Arena.ofShared();
  private final PinnedBuffer cells;
  private long lastAlive = System.nanoTime();

  StreamHeartbeat(CudaBackend cuda) {
    this.cuda = cuda;
    this.cells = cuda.allocatePinned(2, arena);
  }

  void markStart(long stream) {
    write(BUSY, 1, stream);
  }

  void markEnd(long stream) {
    write(MOVED, 1, stream);
    write(BUSY, 0, stream);
  }

  /** Returns how long the stream has been seen at the same work. One thread calls this, often. */
  long stalledNanos() {
    long now = System.nanoTime();
    if (read(BUSY) == 0 || read(MOVED) != 0) {
      CELL.setVolatile(cells.host(), MOVED, (byte) 0);
      lastAlive = now;
    }
    return now - lastAlive;
  }

  @Override
  public void close() {
    arena.close();
  }

  private byte read(long cell) {
    return (byte) CELL.getVolatile(cells.host(), cell);
  }

  private void write(long cell, int value, long stream) {
    cuda.fill(cells.deviceAddress() + cell, (byte) value, 1, stream);
  }
}
