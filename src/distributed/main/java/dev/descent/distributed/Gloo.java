package dev.descent.distributed;

import static java.util.Objects.requireNonNull;

import java.lang.foreign.MemorySegment;
import java.net.InetAddress;
import java.util.ArrayDeque;
import java.util.Queue;
import org.bytedeco.javacpp.Pointer;
import org.bytedeco.javacpp.PointerScope;
import org.bytedeco.javacpp.chrono.Milliseconds;
import org.bytedeco.pytorch.ProcessGroupGloo;
import org.bytedeco.pytorch.Store;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.TensorOptions;
import org.bytedeco.pytorch.TensorVector;
import org.bytedeco.pytorch.Work;
import org.bytedeco.pytorch.global.torch;
import org.jspecify.annotations.Nullable;

/**
 * Gloo's connections from this worker to each other one. Messages between two workers arrive in the
 * order sent. Their memory is native, and must stay alive until they are awaited or abandoned.
 */
final class Gloo implements AutoCloseable {
  private record Link(ProcessGroupGloo group, TensorOptions bytes) {}

  private record Transfer(int peer, Work work) {}

  private static final class Address extends Pointer {
    Address(MemorySegment memory) {
      address = memory.address();
    }
  }

  private final Seat seat;
  private final boolean loopback;
  private final Queue<Transfer> transfers = new ArrayDeque<>();
  private @Nullable Link link;
  private volatile @Nullable Throwable failure;
  private boolean closed;

  private Gloo(Seat seat, boolean loopback, @Nullable Link link) {
    this.seat = seat;
    this.loopback = loopback;
    this.link = link;
  }

  /** Returns the connections of a lone worker: none, and PyTorch is not loaded. */
  static Gloo alone(Seat seat) {
    return new Gloo(seat, true, null);
  }

  static Gloo connect(Seat seat, Store store, InetAddress ownAddress) {
    try (PointerScope _ = new PointerScope();
        BatchPolicy _ = new BatchPolicy()) {
      var options = ProcessGroupGloo.Options.create(new Milliseconds(seat.timeout().toMillis()));
      options.threads(1); // They serve Gloo's own collectives, not single messages.
      options
          .devices()
          .push_back(ProcessGroupGloo.createDeviceForHostname(ownAddress.getHostAddress(), false));
      var group = new ProcessGroupGloo(store, seat.rank(), seat.worldSize(), options);
      TensorOptions bytes = new TensorOptions(torch.ScalarType.Byte);
      group.retainReference();
      bytes.retainReference();
      return new Gloo(seat, ownAddress.isLoopbackAddress(), new Link(group, bytes));
    }
  }

  /** Returns a native error's first line, without the place in its C++ source. */
  static String reason(Throwable error) {
    String message = String.valueOf(error.getMessage());
    return message.lines().findFirst().orElse("").replaceFirst("^\\[[^]]*] ", "");
  }

  Seat seat() {
    return seat;
  }

  /** Returns whether all workers are on this host, and nothing may listen beyond it. */
  boolean isLoopback() {
    return loopback;
  }

  void send(int peer, MemorySegment message) {
    post(peer, message, true);
  }

  void receive(int peer, MemorySegment room) {
    post(peer, room, false);
  }

  /** Returns the number of messages that have been posted and not yet awaited. */
  int pending() {
    return transfers.size();
  }

  /** Waits for the oldest {@code count} messages. */
  void await(int count) {
    for (int i = 0; i < count; i++) {
      Transfer transfer = transfers.remove();
      try (Work work = transfer.work()) {
        work._wait();
      } catch (RuntimeException e) {
        throw lose(transfer.peer(), e);
      }
    }
  }

  /** Runs work that all workers do in step. If it throws, the others could only wait in vain. */
  void inLockstep(Runnable work) {
    try {
      work.run();
    } catch (RuntimeException | Error e) {
      abandon(e);
      throw e;
    }
  }

  /** Returns why the connections were given up, or null. Any thread may ask. */
  @Nullable Throwable failure() {
    return failure;
  }

  void check() {
    if (closed) {
      throw new IllegalStateException("The worker is closed");
    }
    Throwable cause = failure;
    if (cause != null) {
      throw new WorkerException(
          "This worker is no longer connected; restart all from the last checkpoint. The cause was: "
              + cause.getMessage(),
          cause);
    }
  }

  /** Hangs up, which fails the others at once. Gloo then touches no message's memory again. */
  void abandon(Throwable cause) {
    if (failure == null) {
      failure = cause;
    }
    disconnect();
  }

  @Override
  public void close() {
    closed = true;
    disconnect();
  }

  private void post(int peer, MemorySegment memory, boolean sending) {
    check();
    Link open = requireNonNull(link);
    long[] shape = {memory.byteSize()};
    try (Tensor view = torch.from_blob(new Address(memory), shape, open.bytes());
        TensorVector views = new TensorVector(view)) {
      Work work = sending ? open.group().send(views, peer, 0) : open.group().recv(views, peer, 0);
      transfers.add(new Transfer(peer, work));
    } catch (RuntimeException e) {
      throw lose(peer, e);
    } catch (OutOfMemoryError e) {
      JavaCppLimit.check();
      throw e;
    }
  }

  private WorkerException lose(int peer, RuntimeException cause) {
    String message =
        reason(cause).contains("Timed out")
            ? "Worker %d has not answered worker %d for %s: it hangs, or is waiting for one that does"
                .formatted(peer, seat.rank(), seat.patience())
            : "Worker %d has lost worker %d, which has died, ended or given up on another: %s"
                .formatted(seat.rank(), peer, reason(cause));
    WorkerException loss = new WorkerException(message, cause);
    abandon(loss);
    return loss;
  }

  private void disconnect() {
    transfers.forEach(transfer -> transfer.work().close());
    transfers.clear();
    if (link != null) {
      link.group().deallocate();
      link.bytes().deallocate();
      link = null;
    }
  }
}
