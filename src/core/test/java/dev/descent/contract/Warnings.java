package dev.descent.contract;

import java.util.ArrayList;
import java.util.List;
import java.util.logging.Handler;
import java.util.logging.Level;
import java.util.logging.LogRecord;
import java.util.logging.Logger;
import java.util.logging.SimpleFormatter;

/** Collects what Descent logs as a warning. */
public final class Warnings extends Handler {
  private final List<String> messages = new ArrayList<>();

  public static List<String> during(Runnable work) {
    Logger logger = Logger.getLogger("dev.descent");
    Warnings warnings = new Warnings();
    logger.addHandler(warnings);
    logger.setUseParentHandlers(false);
    try {
      work.run();
      return warnings.messages;
    } finally {
      logger.setUseParentHandlers(true);
      logger.removeHandler(warnings);
    }
  }

  @Override
  public void publish(LogRecord entry) {
    if (entry.getLevel().equals(Level.WARNING)) {
      messages.add(new SimpleFormatter().formatMessage(entry));
    }
  }

  @Override
  public void flush() {}

  @Override
  public void close() {}
}
