package dev.descent.distributed.internal.transport;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collection;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;
import java.util.function.Supplier;

/**
 * The all-or-none protocol. Each worker says which call it is in, and gives its answer or why it
 * failed; then all go on, or all throw. It never waits for a device.
 */
public final class ControlChannel {
  private static final byte[] NOTHING = {};

  private final ProcessGroup group;

  ControlChannel(ProcessGroup group) {
    this.group = group;
  }

  /** Runs this worker's part, and returns all workers' answers by rank unless one of them threw. */
  public List<byte[]> gather(String call, Supplier<byte[]> part) {
    group.check();
    List<byte[]> answers = new ArrayList<>();
    for (Message message : insist(new Message(call, "", attempt(call, part), false))) {
      String otherCall = message.call();
      String failure = message.failure();
      if (!failure.isEmpty()) {
        throw group.error(
            "Worker %d failed in %s: %s".formatted(answers.size(), otherCall, failure), null);
      }
      if (!otherCall.equals(call)) {
        throw group.error(
            "Worker %d is in %s, but worker %d is in %s; all must make the same calls in the same order"
                .formatted(group.rank(), call, answers.size(), otherCall),
            null);
      }
      answers.add(message.answer());
    }
    return answers;
  }

  /**
   * As {@link #gather}, for a call that the other workers may not make. It waits until each is in
   * some collective call, and returns no answers unless that is this one. The workers that are in
   * another call do not notice.
   */
  public List<byte[]> tryGather(String call, byte[] answer) {
    group.check();
    List<Message> all = exchange(new Message(call, "", answer, true));
    return all.stream().allMatch(message -> message.optional() && message.call().equals(call))
        ? all.stream().map(Message::answer).toList()
        : List.of();
  }

  /** As {@link #gather}, for a part with no answer. */
  public void run(String call, Runnable part) {
    gather(
        call,
        () -> {
          part.run();
          return NOTHING;
        });
  }

  /** As {@link #gather}, for a part that only worker 0 runs. Returns its answer. */
  public byte[] askFirst(String call, Supplier<byte[]> part) {
    return gather(call, () -> group.rank() == 0 ? part.get() : NOTHING).getFirst();
  }

  /** As {@link #gather}, and returns the union of the answers. */
  public Set<String> union(String call, Supplier<? extends Collection<String>> part) {
    Set<String> all = new LinkedHashSet<>();
    gather(call, () -> Frames.joinText(part.get())).forEach(a -> all.addAll(Frames.splitText(a)));
    return all;
  }

  /** Makes something on every worker. If one cannot, the others undo theirs and all throw. */
  public <T> T make(String call, Supplier<T> part, Consumer<T> undo) {
    group.check();
    T made = attempt(call, part);
    try {
      barrier(call);
      return made;
    } catch (RuntimeException e) {
      undo.accept(made);
      throw e;
    }
  }

  public void barrier(String call) {
    run(call, () -> {});
  }

  /** Tells the others that this worker's part has failed, and returns the failure to throw. */
  public RuntimeException decline(String call, RuntimeException failure) {
    try {
      insist(new Message(call, failure.toString(), NOTHING, false));
    } catch (RuntimeException unheard) {
      failure.addSuppressed(unheard);
    }
    return failure;
  }

  /** Adds in the order of the ranks, so that every worker gets the same bits. */
  public double[] sum(String call, double... values) {
    ByteBuffer own = ByteBuffer.allocate(Double.BYTES * values.length);
    own.asDoubleBuffer().put(values);
    double[] sums = new double[values.length];
    for (byte[] terms : gather(call, own::array)) {
      ByteBuffer buffer = ByteBuffer.wrap(terms);
      for (int i = 0; i < sums.length; i++) {
        sums[i] += buffer.getDouble();
      }
    }
    return sums;
  }

  private <T> T attempt(String call, Supplier<T> part) {
    try {
      return part.get();
    } catch (RuntimeException e) {
      throw decline(call, e);
    }
  }

  /** Repeats a message for as long as another worker is in {@link #tryGather}. */
  private List<Message> insist(Message own) {
    List<Message> all = exchange(own);
    while (all.stream().anyMatch(Message::optional)) {
      all = exchange(own);
    }
    return all;
  }

  private List<Message> exchange(Message own) {
    return group.foreground().allGather(own.encode()).stream().map(Message::decode).toList();
  }

  @SuppressWarnings("ArrayRecordComponent") // Never compared or changed.
  private record Message(String call, String failure, byte[] answer, boolean optional) {
    static Message decode(byte[] bytes) {
      List<byte[]> fields = Frames.split(bytes);
      return new Message(
          new String(fields.get(0), UTF_8),
          new String(fields.get(1), UTF_8),
          fields.get(2),
          fields.get(3).length > 0);
    }

    byte[] encode() {
      return Frames.join(
          List.of(
              call.getBytes(UTF_8), failure.getBytes(UTF_8), answer, new byte[optional ? 1 : 0]));
    }
  }
}
