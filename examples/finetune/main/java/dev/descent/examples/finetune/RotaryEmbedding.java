package dev.descent.examples.finetune;

import java.util.function.IntToDoubleFunction;
import org.bytedeco.pytorch.Scalar;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.TensorVector;
import org.bytedeco.pytorch.global.torch;
import org.bytedeco.pytorch.global.torch.ScalarType;

/**
 * Rotary position embedding (RoPE). Element i of a head's first half and element i of its second
 * half form a pair, which is rotated by the token's position times the pair's frequency.
 */
final class RotaryEmbedding {
  /** In radians a position. They are not a tensor of the model, so bf16 does not round them. */
  private final float[] frequencies;

  /** A factor on queries and keys, which only YaRN sets. */
  private final double magnitude;

  /** The cosines and sines for each position, as [length, head width]. */
  record Rotation(Tensor cosines, Tensor sines) {
    /** Rotates queries or keys of shape [rows, heads, length, head width]. */
    Tensor apply(Tensor x) {
      try (TensorVector halves = x.chunk(2, -1)) {
        Tensor quarterTurn = torch.cat(new TensorVector(halves.get(1).neg(), halves.get(0)), -1);
        return x.mul(cosines).add(quarterTurn.mul(sines));
      }
    }
  }

  private RotaryEmbedding(int width, double theta, IntToDoubleFunction scale, double magnitude) {
    frequencies = new float[width / 2];
    for (int pair = 0; pair < frequencies.length; pair++) {
      frequencies[pair] = (float) (frequency(pair, width, theta) * scale.applyAsDouble(pair));
    }
    this.magnitude = magnitude;
  }

  /**
   * Reads version 4's {@code rope_theta} and {@code rope_scaling}, or 5's {@code rope_parameters}.
   */
  static RotaryEmbedding of(Json config, int width, int positions, double defaultTheta) {
    Json scaling = config.object("rope_scaling");
    Json rope = scaling.node().isEmpty() ? config.object("rope_parameters") : scaling;
    double theta = rope.positive("rope_theta", config.positive("rope_theta", defaultTheta));
    String partial = "partial_rotary_factor";
    if (width % 2 != 0 || rope.positive(partial, config.positive(partial, 1)) != 1) {
      throw config.refuse("RoPE must cover a whole head, of even width; see " + partial);
    }
    String original = "original_max_position_embeddings";
    int trained = config.count(original, rope.count(original, positions));
    String type = rope.text("rope_type", rope.text("type", "default"));
    return switch (type) {
      // Dynamic scaling begins only past max_position_embeddings, which no row exceeds.
      case "default", "dynamic" -> new RotaryEmbedding(width, theta, _ -> 1, 1);
      case "linear" -> new RotaryEmbedding(width, theta, _ -> 1 / rope.positive("factor"), 1);
      case "llama3" -> llama3(rope, width, theta, trained);
      case "yarn" -> yarn(rope, width, theta, trained, positions);
      default ->
          throw config.refuse(
              "the RoPE scaling '%s' is not supported; only linear, dynamic, llama3 and yarn are"
                  .formatted(type));
    };
  }

  /** Slows the pairs that turned few times within the context of pre-training. */
  private static RotaryEmbedding llama3(Json rope, int width, double theta, int trained) {
    double factor = rope.positive("factor");
    double few = rope.positive("low_freq_factor");
    double many = rope.positive("high_freq_factor");
    IntToDoubleFunction turns = pair -> trained * frequency(pair, width, theta) / (2 * Math.PI);
    return new RotaryEmbedding(
        width, theta, pair -> blend(1 / factor, 1, turns.applyAsDouble(pair), few, many), 1);
  }

  /** As Llama 3, but the blend is linear in the pair's index, and attention is made sharper. */
  private static RotaryEmbedding yarn(
      Json rope, int width, double theta, int trained, int positions) {
    double factor = rope.positive("factor", (double) positions / trained);
    double fast = pairThatTurns(rope.positive("beta_fast", 32), trained, width, theta);
    double slow = pairThatTurns(rope.positive("beta_slow", 1), trained, width, theta);
    boolean truncate = rope.flag("truncate", true);
    double first = Math.max(truncate ? Math.floor(fast) : fast, 0);
    double last = Math.min(truncate ? Math.ceil(slow) : slow, width - 1);
    double gain = 0.1 * Math.log(Math.max(factor, 1));
    double magnitude =
        rope.has("mscale") && rope.has("mscale_all_dim")
            ? (1 + gain * rope.positive("mscale")) / (1 + gain * rope.positive("mscale_all_dim"))
            : 1 + gain;
    return new RotaryEmbedding(
        width,
        theta,
        pair -> blend(1, 1 / factor, pair, first, last),
        rope.positive("attention_factor", magnitude));
  }

  private static double frequency(int pair, int width, double theta) {
    return Math.pow(theta, -2.0 * pair / width);
  }

  /** Returns the index, not rounded, of the pair that makes so many turns within a context. */
  private static double pairThatTurns(double turns, int context, int width, double theta) {
    return width * Math.log(context / (2 * Math.PI * turns)) / (2 * Math.log(theta));
  }

  /** Goes linearly from one value to another as x goes from start to end, and is flat outside. */
  private static double blend(double from, double to, double x, double start, double end) {
    if (x <= start) {
      return from;
    }
    return x >= end ? to : from + (to - from) * (x - start) / (end - start);
  }

  /** Returns the rotation for activations of shape [rows, length, width], in their type. */
  Rotation rotationFor(Tensor x) {
    Tensor positions = torch.arange(new Scalar(x.size(1))).to(ScalarType.Float);
    Tensor angles = torch.outer(positions, Tensor.create(frequencies)).repeat(1, 2);
    Scalar scale = new Scalar(magnitude);
    return new Rotation(angles.cos().mul(scale).to(x), angles.sin().mul(scale).to(x));
  }
}
