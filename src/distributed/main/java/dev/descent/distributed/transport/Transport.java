package dev.descent.distributed.transport;

import java.io.IOException;
import java.lang.foreign.MemorySegment;
import java.time.Duration;

/**
 * Carries host memory between workers. Every collective on the CPU is built on it, and so is the
 * workers' agreement on each call. The default is TCP; hand another to {@code Worker.Builder.join}.
 *
 * <p>The methods mean what {@code MPI_Isend}, {@code MPI_Irecv} and {@code MPI_Test} do. Messages
 * with the same sender, receiver and tag arrive in the order sent. The two sides give a message the
 * same size, which is from 1 to 2³⁰ bytes. Its memory is native, and stays alive until its request
 * has completed or the transport has closed.
 *
 * <p>Two threads may call at once, each with its own tag. One tag's messages must not wait for the
 * other's.
 */
public interface Transport extends AutoCloseable {
  /** The number of tags, which count from 0. */
  int TAGS = 2;

  /** A message that is under way. */
  @FunctionalInterface
  interface Request {
    /**
     * Waits until the message's memory is free again, whether or not the thread is interrupted.
     *
     * @return false if the time has run out first; the call may then be repeated
     * @throws IOException if the message can no longer complete
     */
    boolean await(Duration time) throws IOException;
  }

  /** Starts sending a message to another worker, and does not wait. */
  Request send(int peer, int tag, MemorySegment message);

  /** Starts receiving another worker's next message, and does not wait. */
  Request receive(int peer, int tag, MemorySegment message);

  /**
   * Gives up all messages under way, and returns once their memory is no longer in use. The other
   * workers' requests to this one should then fail. Any thread may call it, and it is called once.
   */
  @Override
  void close();
}
