package dev.descent.internal.device;

import java.lang.foreign.Arena;
import java.util.ArrayDeque;
import java.util.Arrays;
import java.util.Queue;

/**
 * Defers freeing memory while a step runs, since kernels use raw addresses. A tensor that is closed
 * during a step is freed once all steps that had already started have ended.
 */
public final class Reclaimer {
  private record Retired(Arena arena, long lastTicket) {}

  private final Queue<Retired> retired = new ArrayDeque<>();

  /** The tickets of the running steps, oldest first. */
  private long[] running = new long[4];

  private int count;
  private long lastTicket;

  /** Marks the start of a step, and returns what to pass to {@link #leave}. */
  public synchronized long enter() {
    if (count == running.length) {
      running = Arrays.copyOf(running, 2 * count);
    }
    running[count++] = ++lastTicket;
    return lastTicket;
  }

  public synchronized void leave(long ticket) {
    int index = Arrays.binarySearch(running, 0, count, ticket);
    count--;
    System.arraycopy(running, index + 1, running, index, count - index);
    while (!retired.isEmpty() && (count == 0 || retired.element().lastTicket() < running[0])) {
      retired.remove().arena().close();
    }
  }

  void free(Arena arena) {
    synchronized (this) {
      if (count > 0) {
        retired.add(new Retired(arena, lastTicket));
        return;
      }
    }
    arena.close();
  }
}
