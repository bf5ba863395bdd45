package dev.descent.examples.training;

import java.util.Locale;

/**
 * One progress report. The loss and both timings are means since the previous one.
 *
 * @param gradientNorm NaN if the step did not measure it; it is then left out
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
        "step %5d  loss %.4f  held-out loss %.4f  lr %.2e%s  %,.0f tokens/s  optimizer %.1f%%",
        norm("  norm %.3f"), 100 * optimizerShare);
  }

  String csvRow() {
    return format("%d,%.6f,%.6f,%.6e,%s,%.1f,%.4f", norm("%.6f"), optimizerShare);
  }

  private String norm(String format) {
    return Double.isNaN(gradientNorm) ? "" : String.format(Locale.ROOT, format, gradientNorm);
  }

  private String format(String format, String norm, double share) {
    return String.format(
        Locale.ROOT, format, step, loss, heldOutLoss, learningRate, norm, tokensPerSecond, share);
  }
}
