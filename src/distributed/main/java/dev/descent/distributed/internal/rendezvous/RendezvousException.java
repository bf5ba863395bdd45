package dev.descent.distributed.internal.rendezvous;

/** A reason not to join that another attempt would not change. Its message is for the user. */
public final class RendezvousException extends Exception {
  private static final long serialVersionUID = 1L;

  RendezvousException(String message) {
    super(message);
  }
}
