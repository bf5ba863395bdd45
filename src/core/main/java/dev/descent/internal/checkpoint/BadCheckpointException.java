package dev.descent.internal.checkpoint;

import dev.descent.CheckpointException;
import java.nio.file.Path;

/**
 * Says why a checkpoint is rejected. The code that knows the file's path turns it into a {@link
 * CheckpointException}.
 */
final class BadCheckpointException extends RuntimeException {
  private static final long serialVersionUID = 1L;
  private static final int QUOTED_CHARS = 200;

  BadCheckpointException(String cause) {
    super(cause);
  }

  CheckpointException ofLoading(Path file) {
    return new CheckpointException("Cannot load " + file + ": " + getMessage());
  }

  CheckpointException ofSaving(Path file) {
    return new CheckpointException("Cannot save " + file + ": " + getMessage());
  }

  /** Quotes text from a file, which may be of any length and hold a terminal's control codes. */
  static String quote(String text) {
    String start = text.length() > QUOTED_CHARS ? text.substring(0, QUOTED_CHARS) + "..." : text;
    return "'" + start.replaceAll("\\p{Cc}", "?") + "'";
  }
}
