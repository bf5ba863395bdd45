package dev.descent.distributed.internal.rendezvous;

import dev.descent.distributed.internal.rendezvous.Handshake.Hello;
import dev.descent.distributed.internal.transport.Frames;
import dev.descent.distributed.internal.transport.RankInfo;
import dev.descent.distributed.internal.transport.TcpTransport;
import dev.descent.distributed.internal.transport.TcpTransport.Link;
import dev.descent.distributed.transport.Transport;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.nio.channels.SocketChannel;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.UnaryOperator;
import java.util.stream.IntStream;
import org.jspecify.annotations.Nullable;

/**
 * Connects every worker to every other one, within one time-out. Each tells worker 0 where it
 * listens, gets the list of all addresses back, and connects to the workers of lower rank. Nothing
 * listens afterwards.
 */
public final class Rendezvous {
  private static final System.Logger LOG = System.getLogger(Rendezvous.class.getName());
  private static final long POLL_MILLIS = 50;
  private static final int MAX_LIST_BYTES = 1 << 20;

  /** How long to wait for a first answer before trying afresh, in case a port has a new owner. */
  private static final Duration FIRST_ANSWER = Duration.ofSeconds(10);

  private interface Attempt {
    void run() throws IOException, InterruptedException, RendezvousException;
  }

  private final RankInfo info;
  private final RendezvousConfig config;
  private final Handshake handshake;
  private final Deadline deadline;
  private final Map<Link, SocketChannel> links = new HashMap<>();
  private final int[] ports;
  private InetSocketAddress master;
  private @Nullable Listener listener;

  private Rendezvous(RankInfo info, RendezvousConfig config) {
    this.info = info;
    this.config = config;
    deadline = Deadline.after(info.timeout());
    handshake = new Handshake(config.secret());
    ports = new int[info.worldSize()];
    master = config.master();
  }

  /**
   * Returns once this worker has all its connections.
   *
   * @param exchange is given this worker's idea of the master's address, and returns worker 0's
   */
  public static Transport join(
      RankInfo info, RendezvousConfig config, UnaryOperator<InetSocketAddress> exchange)
      throws RendezvousException, InterruptedException {
    Rendezvous rendezvous = new Rendezvous(info, config);
    try {
      if (info.rank() == 0) {
        rendezvous.host(exchange);
      } else {
        rendezvous.visit(exchange);
      }
      rendezvous.requireArrivals(Transport.TAGS);
      return rendezvous.transport();
    } catch (RendezvousException | InterruptedException | RuntimeException | Error e) {
      rendezvous.links.values().forEach(TcpTransport::closeQuietly);
      throw e;
    } finally {
      if (rendezvous.listener != null) {
        rendezvous.listener.close();
      }
    }
  }

  private void host(UnaryOperator<InetSocketAddress> exchange)
      throws RendezvousException, InterruptedException {
    int port = listen(master.getAddress(), config.torchStore() ? 0 : master.getPort()).port();
    if (config.torchStore()) {
      retry(
          "Worker 0 could not reach torchrun's store at",
          () -> TorchStore.setPort(master, port, deadline.within(FIRST_ANSWER)));
    } else {
      master = new InetSocketAddress(master.getAddress(), port);
    }
    var _ = exchange.apply(master);
    List<String> answer = new ArrayList<>(List.of("")); // No failure, and then the addresses.
    try {
      requireArrivals(1);
    } catch (RendezvousException e) {
      tellArrivals(List.of(String.valueOf(e.getMessage())));
      throw e;
    }
    for (int rank = 1; rank < info.worldSize(); rank++) {
      String host = link(rank).socket().getInetAddress().getHostAddress();
      answer.addAll(List.of(host, Integer.toString(ports[rank])));
    }
    tellArrivals(answer);
  }

  private void visit(UnaryOperator<InetSocketAddress> exchange)
      throws RendezvousException, InterruptedException {
    master = exchange.apply(master);
    retry(
        "Workers [0] did not come to",
        () -> {
          Deadline soon = deadline.within(FIRST_ANSWER);
          int port = config.torchStore() ? TorchStore.getPort(master, soon) : master.getPort();
          connect(0, 0, new InetSocketAddress(master.getAddress(), port), soon);
        });
    List<InetSocketAddress> addresses = readAddresses();
    for (int peer = 0; peer < info.rank(); peer++) {
      for (int tag = peer == 0 ? 1 : 0; tag < Transport.TAGS; tag++) {
        try {
          connect(peer, tag, addresses.get(peer), deadline);
        } catch (IOException e) {
          throw new RendezvousException(
              "Worker %d cannot reach worker %d at %s: %s"
                  .formatted(info.rank(), peer, describe(addresses.get(peer)), e.getMessage()));
        }
      }
    }
  }

  private List<InetSocketAddress> readAddresses() throws RendezvousException, InterruptedException {
    List<String> answer;
    try {
      answer = Frames.splitText(deadline.readFrame(link(0), MAX_LIST_BYTES));
    } catch (IOException e) {
      throw new RendezvousException(
          deadline.millisLeft() == 0
              ? "Not all workers came to %s within %s; worker 0 names those that are missing"
                  .formatted(describe(master), info.timeoutText())
              : "Worker %d has lost worker 0 before all had met: %s"
                  .formatted(info.rank(), e.getMessage()));
    }
    if (!answer.getFirst().isEmpty()) {
      throw new RendezvousException(answer.getFirst());
    }
    List<InetSocketAddress> addresses = new ArrayList<>();
    addresses.add((InetSocketAddress) link(0).socket().getRemoteSocketAddress());
    for (int i = 1; i < answer.size(); i += 2) {
      InetAddress host = InetAddress.ofLiteral(answer.get(i));
      // A worker that came over loopback is on worker 0's host.
      addresses.add(
          new InetSocketAddress(
              host.isLoopbackAddress() ? master.getAddress() : host,
              Integer.parseInt(answer.get(i + 1))));
    }
    return addresses;
  }

  private void connect(int peer, int tag, InetSocketAddress address, Deadline firstAnswer)
      throws IOException, InterruptedException, RendezvousException {
    SocketChannel connection = firstAnswer.connect(address);
    try {
      byte[] greeting = Handshake.readGreeting(connection, firstAnswer);
      InetAddress own =
          master.getAddress().isLoopbackAddress()
              ? master.getAddress()
              : connection.socket().getLocalAddress();
      Hello hello = new Hello(info.rank(), info.worldSize(), tag, listen(own, 0).port());
      String refusal = handshake.introduce(connection, greeting, hello, deadline);
      if (!refusal.isEmpty()) {
        throw new RendezvousException(
            "Worker %d was refused at %s. %s".formatted(info.rank(), describe(address), refusal));
      }
      links.put(new Link(peer, tag), connection);
    } catch (IOException | InterruptedException | RendezvousException e) {
      connection.close();
      throw e;
    }
  }

  /** Starts the listener, unless it has started. */
  private Listener listen(InetAddress host, int port) throws RendezvousException {
    if (listener != null) {
      return listener;
    }
    InetSocketAddress address =
        config.needsEveryInterface()
            ? new InetSocketAddress(port)
            : new InetSocketAddress(host, port);
    if (config.secret().isEmpty() && !address.getAddress().isLoopbackAddress()) {
      LOG.log(
          System.Logger.Level.WARNING,
          "Worker {0} listens beyond loopback without a secret, so anyone who reaches it while the"
              + " workers meet can join the job. Set DESCENT_SECRET",
          info.rank());
    }
    try {
      listener = new Listener(address, info, handshake, deadline);
      return listener;
    } catch (IOException e) {
      throw new RendezvousException(
          "Worker %d cannot listen at %s: %s"
              .formatted(info.rank(), describe(address), e.getMessage()));
    }
  }

  /** Waits until each worker of higher rank has connected with so many tags. */
  private void requireArrivals(int tags) throws RendezvousException, InterruptedException {
    for (int peer = info.rank() + 1; peer < info.worldSize(); peer++) {
      while (!has(peer, tags - 1) || !has(peer, 0)) {
        Listener.Arrival arrival = Objects.requireNonNull(listener).next();
        if (arrival == null) {
          List<Integer> missing =
              IntStream.range(peer, info.worldSize())
                  .filter(rank -> !has(rank, tags - 1))
                  .boxed()
                  .toList();
          throw new RendezvousException(
              "Workers %s did not come to %s within %s"
                  .formatted(missing, describe(master), info.timeoutText()));
        }
        ports[arrival.hello().rank()] = arrival.hello().port();
        links.put(new Link(arrival.hello().rank(), arrival.hello().tag()), arrival.connection());
      }
    }
  }

  private void tellArrivals(List<String> answer) throws InterruptedException {
    byte[] message = Frames.join(List.of(Frames.joinText(answer)));
    Deadline soon = Deadline.after(FIRST_ANSWER); // The deadline may be what they are told of.
    for (int rank = 1; rank < info.worldSize(); rank++) {
      try {
        if (has(rank, 0)) {
          soon.write(link(rank), message);
        }
      } catch (IOException e) { // It will be named as missing.
        LOG.log(System.Logger.Level.DEBUG, "Cannot answer worker " + rank, e);
      }
    }
  }

  /** Waits for a program that its launcher may not have started yet. */
  private void retry(String failure, Attempt attempt)
      throws RendezvousException, InterruptedException {
    while (true) {
      try {
        attempt.run();
        return;
      } catch (IOException e) {
        Thread.sleep(Math.min(POLL_MILLIS, deadline.millisLeft()));
        if (deadline.millisLeft() == 0) {
          throw new RendezvousException(
              "%s %s within %s: %s"
                  .formatted(failure, describe(master), info.timeoutText(), e.getMessage()));
        }
      }
    }
  }

  private boolean has(int peer, int tag) {
    return links.containsKey(new Link(peer, tag));
  }

  /** Returns the connection on which the workers meet. */
  private SocketChannel link(int peer) {
    return Objects.requireNonNull(links.get(new Link(peer, 0)));
  }

  private Transport transport() throws RendezvousException {
    try {
      return new TcpTransport(links);
    } catch (IOException e) {
      throw new RendezvousException(
          "Worker %d cannot use its connections: %s".formatted(info.rank(), e));
    }
  }

  private static String describe(InetSocketAddress address) {
    return address.getAddress().getHostAddress() + " port " + address.getPort();
  }
}
