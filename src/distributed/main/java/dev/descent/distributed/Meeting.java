package dev.descent.distributed;

import java.io.IOException;
import java.net.DatagramSocket;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.Proxy;
import java.net.Socket;
import java.util.ArrayList;
import java.util.List;
import java.util.function.BooleanSupplier;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import org.bytedeco.javacpp.chrono.Milliseconds;
import org.bytedeco.pytorch.IntOptional;
import org.bytedeco.pytorch.PrefixStore;
import org.bytedeco.pytorch.Store;
import org.bytedeco.pytorch.StringVector;
import org.bytedeco.pytorch.TCPStore;
import org.bytedeco.pytorch.TCPStoreOptions;
import org.jspecify.annotations.Nullable;

/** Workers find each other through PyTorch's key-value store, which stops once they have. */
final class Meeting {
  private static final long POLL_MILLIS = 20;
  private static final int CONNECT_MILLIS = 2000;

  private final Seat seat;

  /** The workers not yet seen. */
  private final List<Integer> missing = new ArrayList<>();

  private InetSocketAddress point;

  private Meeting(Seat seat, InetSocketAddress point) {
    this.seat = seat;
    this.point = point;
    IntStream.of(seat.peers()).sorted().forEach(missing::add);
  }

  /**
   * Returns once all workers are connected.
   *
   * @param launcherAttempt null if worker 0 serves the store. Otherwise the launcher does, and this
   *     tells its restarts apart
   */
  static RollCall attend(
      Seat seat,
      InetSocketAddress point,
      @Nullable String launcherAttempt,
      UnaryOperator<InetSocketAddress> exchange) {
    Meeting meeting = new Meeting(seat, point);
    try (TCPStore _ = seat.rank() == 0 && launcherAttempt == null ? meeting.serve() : null) {
      meeting.point = exchange.apply(meeting.point);
      RollCall rollCall = new RollCall(meeting.connect(launcherAttempt));
      rollCall.attend("join"); // Nobody needs the store after this.
      return rollCall;
    }
  }

  /** Returns the address of this host that leads to another. No packet is sent. */
  private static InetAddress routeTo(InetSocketAddress other) throws IOException {
    if (other.getAddress().isLoopbackAddress()) {
      return other.getAddress();
    }
    try (DatagramSocket probe = new DatagramSocket()) {
      probe.connect(other);
      return probe.getLocalAddress();
    }
  }

  private TCPStore serve() {
    try (TCPStoreOptions options = options()) { // First, since it loads the natives.
      BoundSocket socket = BoundSocket.listen(point);
      point = socket.address();
      try (IntOptional descriptor = new IntOptional(socket.descriptor())) {
        options.port((short) point.getPort()).isServer(true).masterListenFd(descriptor);
        return new TCPStore(point.getAddress().getHostAddress(), options);
      }
    } catch (IOException e) {
      throw new WorkerException(
          "Worker 0 cannot listen at %s: %s".formatted(where(), e.getMessage()), e);
    }
  }

  /**
   * Closing a store that Java has constructed frees it, whoever else holds it. A clone's references
   * are counted, so only clones are handed on.
   */
  private Gloo connect(@Nullable String launcherAttempt) {
    await(this::storeAnswers);
    try (TCPStoreOptions options = options();
        TCPStore client = new TCPStore(point.getAddress().getHostAddress(), options);
        Store countedClient = client.clone();
        Store store = new PrefixStore(register(client, launcherAttempt), countedClient);
        Store countedStore = store.clone()) {
      awaitAll(store);
      return Gloo.connect(seat, countedStore, routeTo(point));
    } catch (WorkerException e) {
      throw e;
    } catch (RuntimeException | IOException e) {
      throw new WorkerException(
          "Worker %d could not meet the others at %s; it had not seen workers %s. %s"
              .formatted(seat.rank(), where(), missing, Gloo.reason(e)),
          e);
    }
  }

  /** Returns the prefix of this meeting's keys. A launcher's store may see several meetings. */
  private String register(Store store, @Nullable String launcherAttempt) {
    String prefix = "descent/" + (launcherAttempt == null ? "" : launcherAttempt + "/");
    long visits = store.add(prefix + "visits/" + seat.rank(), 1);
    if (visits > 1 && launcherAttempt == null) {
      throw new WorkerException(
          "Two workers at %s have rank %d; each needs its own".formatted(where(), seat.rank()));
    }
    return prefix + visits;
  }

  private void awaitAll(Store store) {
    store.add("size/" + seat.rank(), seat.worldSize());
    await(
        () -> {
          missing.removeIf(rank -> hasArrived(store, rank));
          return missing.isEmpty();
        });
  }

  /** The store's client would retry too, but for twice its time-out, with long pauses between. */
  private boolean storeAnswers() {
    try (Socket socket = new Socket(Proxy.NO_PROXY)) {
      socket.connect(point, Math.clamp(seat.timeout().toMillis(), 1, CONNECT_MILLIS));
      return true;
    } catch (IOException _) {
      return false;
    }
  }

  private void await(BooleanSupplier condition) {
    long deadline = System.nanoTime() + seat.timeout().toNanos();
    while (!condition.getAsBoolean()) {
      if (System.nanoTime() - deadline > 0) {
        throw new WorkerException(
            "Workers %s did not come to %s within %s".formatted(missing, where(), seat.patience()));
      }
      try {
        Thread.sleep(POLL_MILLIS);
      } catch (InterruptedException e) {
        Thread.currentThread().interrupt();
        throw new WorkerException("Interrupted while waiting for workers " + missing, e);
      }
    }
  }

  private boolean hasArrived(Store store, int rank) {
    try (StringVector key = new StringVector("size/" + rank)) {
      if (!store.check(key)) {
        return false;
      }
    }
    long worldSize = store.add("size/" + rank, 0);
    if (worldSize != seat.worldSize()) {
      throw new WorkerException(
          "The world size is %d for worker %d, but %d for worker %d"
              .formatted(seat.worldSize(), seat.rank(), worldSize, rank));
    }
    return true;
  }

  private TCPStoreOptions options() {
    TCPStoreOptions options = new TCPStoreOptions();
    try (Milliseconds timeout = new Milliseconds(seat.timeout().toMillis())) {
      return options.port((short) point.getPort()).timeout(timeout).waitWorkers(false);
    }
  }

  private String where() {
    return point.getAddress().getHostAddress() + " port " + point.getPort();
  }
}
