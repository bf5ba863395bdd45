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
    for (byte[] message : exchange(call, "", attempt(call, part))) {
      List<byte[]> fields = Frames.split(message);
      String otherCall = new String(fields.get(0), UTF_8);
      String failure = new String(fields.get(1), UTF_8);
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
      answers.add(fields.get(2));
    }
    return answers;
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
      exchange(call, failure.toString(), NOTHING);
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

  private List<byte[]> exchange(String call, String failure, byte[] answer) {
    return group
        .foreground()
        .allGather(Frames.join(List.of(call.getBytes(UTF_8), failure.getBytes(UTF_8), answer)));
  }
}
