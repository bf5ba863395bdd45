package dev.descent.distributed.internal.transport;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;

import dev.descent.distributed.transport.Transport;
import java.io.IOException;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Queue;
import org.jspecify.annotations.Nullable;

/**
 * The messages of one tag, with the time-out. It serves one thread at a time. A message's memory is
 * native, and must stay alive until the message is awaited or the group abandoned.
 */
public final class MessageChannel {
  /** A message of unknown length starts with a block of this size, which most fit into. */
  private static final int FIRST_BLOCK = 256;

  private static final Duration POLL = Duration.ofMillis(100);

  private record Transfer(int peer, Transport.Request request) {}

  private final ProcessGroup group;
  private final Transport transport;
  private final int tag;
  private final Queue<Transfer> transfers = new ArrayDeque<>();
  private volatile boolean timed = true;

  MessageChannel(ProcessGroup group, Transport transport, int tag) {
    this.group = group;
    this.transport = transport;
    this.tag = tag;
  }

  /** Turns the time-out off while no caller waits for this channel. Any thread may call it. */
  public void setTimed(boolean timed) {
    this.timed = timed;
  }

  public void send(int peer, MemorySegment message) {
    group.check();
    transfers.add(new Transfer(peer, transport.send(peer, tag, unconfined(message))));
  }

  public void receive(int peer, MemorySegment message) {
    group.check();
    transfers.add(new Transfer(peer, transport.receive(peer, tag, unconfined(message))));
  }

  /** Returns the number of messages that have been started and not yet awaited. */
  public int pending() {
    return transfers.size();
  }

  /** Waits for the oldest {@code count} messages. */
  public void await(int count) {
    for (int i = 0; i < count; i++) {
      await(transfers.remove());
    }
  }

  /**
   * Returns every worker's bytes, by rank. This is Bruck's algorithm: each worker doubles what it
   * knows in each of ⌈log₂ N⌉ rounds, and sends to one other worker in each.
   */
  public List<byte[]> allGather(byte[] own) {
    int size = group.worldSize();
    int rank = group.rank();
    List<byte[]> known = new ArrayList<>(List.of(own)); // Entry i is from worker rank + i.
    for (int distance = 1; distance < size; distance *= 2) {
      byte[] news = Frames.join(known.subList(0, Math.min(distance, size - distance)));
      int to = Math.floorMod(rank - distance, size);
      known.addAll(Frames.split(sendAndReceive(news, to, (rank + distance) % size)));
    }
    Collections.rotate(known, rank);
    return known;
  }

  private byte[] sendAndReceive(byte[] bytes, int to, int from) {
    try (Arena arena = Arena.ofConfined()) {
      try {
        MemorySegment first = arena.allocate(FIRST_BLOCK, Integer.BYTES);
        receive(from, first);
        MemorySegment out = allocateMessage(arena, bytes.length);
        MemorySegment.copy(bytes, 0, out, JAVA_BYTE, Integer.BYTES, bytes.length);
        send(to, out.asSlice(0, FIRST_BLOCK));
        if (out.byteSize() > FIRST_BLOCK) {
          send(to, out.asSlice(FIRST_BLOCK));
        }
        await(1);
        int length = first.get(JAVA_INT, 0);
        MemorySegment in = allocateMessage(arena, length).copyFrom(first);
        if (in.byteSize() > FIRST_BLOCK) {
          receive(from, in.asSlice(FIRST_BLOCK));
        }
        await(pending());
        return in.asSlice(Integer.BYTES, length).toArray(JAVA_BYTE);
      } catch (RuntimeException | Error e) {
        group.abandon(e); // Before the arena closes.
        throw e;
      }
    }
  }

  private static MemorySegment allocateMessage(Arena arena, int length) {
    MemorySegment message =
        arena.allocate(Math.max(FIRST_BLOCK, (long) Integer.BYTES + length), Integer.BYTES);
    message.set(JAVA_INT, 0, length);
    return message;
  }

  private void await(Transfer transfer) {
    RankInfo info = group.info();
    long start = System.nanoTime();
    try {
      Duration left = info.timeout();
      while (!transfer.request().await(left.compareTo(POLL) < 0 ? left : POLL)) {
        group.check();
        start = timed ? start : System.nanoTime();
        left = info.timeout().minusNanos(System.nanoTime() - start);
        if (timed && !left.isPositive() && !transfer.request().await(Duration.ZERO)) {
          throw fail(
              "Worker %d has not answered worker %d for %s: it hangs, or is waiting for one that does"
                  .formatted(transfer.peer(), info.rank(), info.timeoutText()),
              null);
        }
      }
    } catch (IOException e) {
      throw fail(
          "Worker %d has lost worker %d, which has died, ended or given up on another: %s"
              .formatted(info.rank(), transfer.peer(), e.getMessage()),
          e);
    }
  }

  private RuntimeException fail(String message, @Nullable Throwable cause) {
    RuntimeException error = group.error(message, cause);
    group.abandon(error);
    return error;
  }

  /** Returns the same memory in a form that the transport's own threads may use. */
  private static MemorySegment unconfined(MemorySegment memory) {
    return MemorySegment.ofAddress(memory.address()).reinterpret(memory.byteSize());
  }
}
