package dev.descent.distributed.internal.transport;

import dev.descent.distributed.transport.Transport;
import java.util.ArrayList;
import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * A worker's link to all the others, which fails as a whole. Its monitor is the worker's one lock,
 * which every public call takes and the background thread never does.
 */
public final class ProcessGroup implements AutoCloseable {
  /** Makes the API's exception, whose package depends on this one. */
  public interface Errors {
    RuntimeException create(String message, @Nullable Throwable cause);
  }

  private final RankInfo info;
  private final Transport transport;
  private final boolean loopback;
  private final Errors errors;
  private final MessageChannel foreground;
  private final MessageChannel background;
  private final ControlChannel control;
  private final List<Runnable> afterClose = new ArrayList<>();
  private final Object disconnecting = new Object();
  private boolean disconnected;
  private volatile @Nullable Throwable failure;
  private volatile boolean closed;

  public ProcessGroup(RankInfo info, Transport transport, Errors errors) {
    this.info = info;
    this.transport = transport;
    this.errors = errors;
    loopback = info.worldSize() == 1 || (transport instanceof TcpTransport tcp && tcp.isLoopback());
    foreground = new MessageChannel(this, transport, 0);
    background = new MessageChannel(this, transport, 1);
    control = new ControlChannel(this);
  }

  public RankInfo info() {
    return info;
  }

  public int rank() {
    return info.rank();
  }

  public int worldSize() {
    return info.worldSize();
  }

  /** Returns whether all workers are on this host, and nothing may listen beyond it. */
  public boolean isLoopback() {
    return loopback;
  }

  /** Returns the channel of the calls that the caller waits for. */
  public MessageChannel foreground() {
    return foreground;
  }

  /** Returns the channel for gradients that travel during backward. It serves one optimizer. */
  public MessageChannel background() {
    return background;
  }

  public ControlChannel control() {
    return control;
  }

  public RuntimeException error(String message, @Nullable Throwable cause) {
    return errors.create(message, cause);
  }

  /** Runs work that all workers do together. If it throws, the others could only wait in vain. */
  public void inLockstep(Runnable work) {
    try {
      work.run();
    } catch (RuntimeException | Error e) {
      abandon(e);
      throw e;
    }
  }

  /** Returns why the connections were given up, or null. Any thread may ask. */
  public @Nullable Throwable failure() {
    return failure;
  }

  public void check() {
    if (closed) {
      throw new IllegalStateException("The worker is closed");
    }
    Throwable cause = failure;
    if (cause != null) {
      throw error(
          "This worker is no longer connected; restart all from the last checkpoint. The cause was:"
              + " "
              + cause.getMessage(),
          cause);
    }
  }

  /** Disconnects, which fails the others at once. No message's memory is touched afterwards. */
  public void abandon(Throwable cause) {
    if (failure == null) {
      failure = cause;
    }
    disconnect();
  }

  /** Puts off freeing memory that a message still under way may use. */
  public void afterClose(Runnable free) {
    afterClose.add(free);
  }

  @Override
  public void close() {
    closed = true;
    disconnect();
    while (!afterClose.isEmpty()) {
      afterClose.removeLast().run();
    }
  }

  private void disconnect() {
    synchronized (disconnecting) {
      if (!disconnected) {
        disconnected = true;
        transport.close();
      }
    }
  }
}
