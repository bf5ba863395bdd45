package dev.descent.distributed;

import org.jspecify.annotations.Nullable;

/**
 * A call failed because of another worker, or of the network between them.
 *
 * <p>If the other worker refused the call, or made a different one, nothing has changed and all can
 * go on. If it died or fell silent, the weights may be partly updated and each later collective
 * call fails too: start all workers again from the last checkpoint.
 */
public final class WorkerException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  WorkerException(String message, @Nullable Throwable cause) {
    super(message, cause);
  }
}
