package dev.descent.examples.training;

import java.util.Locale;

/**
 * One progress report. The loss and both timings are means since the previous one.
 *
 * @param optimizerShare the part of an iteration that the optimizer's step takes, from 0 to 1
 */
record Progress(
    int step,
    double loss,
    double heldOutLoss,
    double learningRate,
    double gradientNorm,
    double tokensPerSecond,
    double optimizerShare) {

  static final String CSV_HEADER =
      "step,loss,held_out_loss,learning_rate,gradient_norm,tokens_per_second,optimizer_share";

  String line() {
    return format(
        "step %5d  loss %.4f  held-out loss %.4f  lr %.2e  norm %.3f  %,.0f tokens/s  optimizer"
            + " %.1f%%",
        100 * optimizerShare);
  }

  String csvRow() {
    return format("%d,%.6f,%.6f,%.6e,%.6f,%.1f,%.4f", optimizerShare);
  }

  private String format(String format, double share) {
    return String.format(
        Locale.ROOT,
        format,
        step,
        loss,
        heldOutLoss,
        learningRate,
        gradientNorm,
        tokensPerSecond,
        share);
  }
}
