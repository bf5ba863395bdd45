package dev.descent.cli.train;

import dev.descent.cli.model.Score;
import java.io.PrintWriter;

/** One line for each epoch. In a terminal a bar fills that line until the epoch ends. */
final class ProgressBar implements AutoCloseable {
  private static final int BAR = 30;
  private static final String ERASE_LINE = "\r\033[K";

  private final PrintWriter out;
  private final boolean isTerminal;
  private final int epochs;
  private String label = "";
  private long startNanos;
  private int filled = -1;

  ProgressBar(PrintWriter out, boolean isTerminal, int epochs) {
    this.out = out;
    this.isTerminal = isTerminal;
    this.epochs = epochs;
  }

  void start(int epoch) {
    label = ("epoch %" + Integer.toString(epochs).length() + "d/%d").formatted(epoch, epochs);
    startNanos = System.nanoTime();
  }

  void advance(long done, long total) {
    int cells = (int) (BAR * done / total);
    if (isTerminal && cells != filled) {
      filled = cells;
      String bar = "=".repeat(cells) + " ".repeat(BAR - cells);
      out.printf("\r%s  [%s] %3d%%", label, bar, 100 * done / total).flush();
    }
  }

  void finish(Score train, Score test) {
    eraseBar();
    double seconds = (System.nanoTime() - startNanos) / 1e9;
    out.printf(
            "%s  loss %.4f  test loss %.4f  accuracy %5.1f%%  %5.2f s%n",
            label, train.loss(), test.loss(), 100 * test.accuracy(), seconds)
        .flush();
  }

  /** Leaves a clean line for an error message. */
  @Override
  public void close() {
    eraseBar();
  }

  private void eraseBar() {
    if (filled >= 0) {
      filled = -1;
      out.append(ERASE_LINE).flush();
    }
  }
}
