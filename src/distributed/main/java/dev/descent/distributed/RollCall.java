package dev.descent.distributed;

import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Supplier;

/**
 * How the hosts agree. Each worker says which call it is in, and gives its answer or why it failed;
 * then all go on, or all throw. It never waits for a device. Its monitor is the worker's one lock.
 */
final class RollCall implements AutoCloseable {
  /** A message's length and its start. Most fit, and need one round. */
  private static final int FRAME = 128;

  private static final int HEAD = FRAME - Integer.BYTES;

  @SuppressWarnings("ArrayRecordComponent") // Never compared, and the body is handed on once.
  private record Reply(String call, boolean failed, byte[] body) {
    static Reply decode(byte[] message) {
      int length = message[1];
      byte[] body = new byte[message.length - 2 - length];
      System.arraycopy(message, 2 + length, body, 0, body.length);
      return new Reply(new String(message, 2, length, UTF_8), message[0] != 0, body);
    }

    byte[] encode() {
      byte[] name = call.getBytes(UTF_8);
      ByteBuffer message = ByteBuffer.allocate(2 + name.length + body.length);
      return message
          .put((byte) (failed ? 1 : 0))
          .put((byte) name.length)
          .put(name)
          .put(body)
          .array();
    }
  }

  private final Gloo gloo;
  private final int[] peers;

  RollCall(Gloo gloo) {
    this.gloo = gloo;
    this.peers = gloo.seat().peers();
  }

  Gloo gloo() {
    return gloo;
  }

  Seat seat() {
    return gloo.seat();
  }

  /** Runs this worker's part, and returns all workers' answers by rank unless one of them threw. */
  List<byte[]> ask(String call, Supplier<byte[]> part) {
    gloo.check();
    byte[] answer;
    try {
      answer = part.get();
    } catch (RuntimeException e) {
      throw decline(call, e);
    }
    List<Reply> replies = exchange(new Reply(call, false, answer));
    for (int rank = 0; rank < replies.size(); rank++) {
      Reply reply = replies.get(rank);
      if (reply.failed()) {
        throw new WorkerException(
            "Worker %d failed in %s: %s"
                .formatted(rank, reply.call(), new String(reply.body(), UTF_8)));
      }
      if (!reply.call().equals(call)) {
        throw new WorkerException(
            "Worker %d is in %s, but worker %d is in %s; all must make the same calls in the same order"
                .formatted(seat().rank(), call, rank, reply.call()));
      }
    }
    return replies.stream().map(Reply::body).toList();
  }

  /** As {@link #ask}, for a part with no answer. */
  void run(String call, Runnable part) {
    ask(
        call,
        () -> {
          part.run();
          return new byte[0];
        });
  }

  /** As {@link #ask}, for a part that only worker 0 has. Returns its answer. */
  String askFirst(String call, Supplier<String> part) {
    List<byte[]> answers = ask(call, () -> (seat().rank() == 0 ? part.get() : "").getBytes(UTF_8));
    return new String(answers.getFirst(), UTF_8);
  }

  /** Makes something on every worker. If one cannot, the others undo theirs and all throw. */
  <T> T make(String call, Supplier<T> part, Consumer<T> undo) {
    T made;
    try {
      made = part.get();
    } catch (RuntimeException e) {
      throw decline(call, e);
    }
    try {
      attend(call);
      return made;
    } catch (RuntimeException e) {
      undo.accept(made);
      throw e;
    }
  }

  void attend(String call) {
    run(call, () -> {});
  }

  /** Tells the others that this worker's part has failed, and returns the failure to throw. */
  RuntimeException decline(String call, RuntimeException failure) {
    try {
      exchange(new Reply(call, true, failure.toString().getBytes(UTF_8)));
    } catch (WorkerException unheard) {
      failure.addSuppressed(unheard);
    }
    return failure;
  }

  /** Adds in the order of the ranks, so that every worker gets the same bits. */
  double[] sum(String call, double... values) {
    ByteBuffer own = ByteBuffer.allocate(Double.BYTES * values.length);
    own.asDoubleBuffer().put(values);
    double[] sums = new double[values.length];
    for (byte[] terms : ask(call, own::array)) {
      for (int i = 0; i < sums.length; i++) {
        sums[i] += ByteBuffer.wrap(terms).getDouble(i * Double.BYTES);
      }
    }
    return sums;
  }

  @Override
  public void close() {
    gloo.close();
  }

  private List<Reply> exchange(Reply own) {
    List<Reply> replies = new ArrayList<>();
    try (Arena arena = Arena.ofConfined()) {
      gloo.inLockstep(
          () -> {
            for (MemorySegment message : gather(own.encode(), arena)) {
              replies.add(Reply.decode(message.toArray(JAVA_BYTE)));
            }
          });
    }
    return replies;
  }

  private MemorySegment[] gather(byte[] own, Arena arena) {
    MemorySegment[] frames = new MemorySegment[seat().worldSize()];
    for (int rank = 0; rank < frames.length; rank++) {
      frames[rank] = arena.allocate(FRAME, Integer.BYTES);
    }
    frames[seat().rank()].set(JAVA_INT, HEAD, own.length);
    MemorySegment.copy(own, 0, frames[seat().rank()], JAVA_BYTE, 0, Math.min(HEAD, own.length));
    swap(frames, 0);
    MemorySegment[] messages = new MemorySegment[frames.length];
    for (int rank = 0; rank < frames.length; rank++) {
      int length = frames[rank].get(JAVA_INT, HEAD);
      messages[rank] =
          arena.allocate(length).copyFrom(frames[rank].asSlice(0, Math.min(HEAD, length)));
    }
    messages[seat().rank()].copyFrom(MemorySegment.ofArray(own));
    swap(messages, HEAD);
    return messages;
  }

  /** Gives each worker what lies past {@code offset} in the others' messages. */
  private void swap(MemorySegment[] messages, long offset) {
    MemorySegment own = messages[seat().rank()];
    for (int peer : peers) {
      if (messages[peer].byteSize() > offset) {
        gloo.receive(peer, messages[peer].asSlice(offset));
      }
      if (own.byteSize() > offset) {
        gloo.send(peer, own.asSlice(offset));
      }
    }
    gloo.await(gloo.pending());
  }
}
