package dev.descent.examples.training;

import org.bytedeco.pytorch.Module;
import org.bytedeco.pytorch.Tensor;

/** A model that predicts each token from those before it. */
public abstract class LanguageModel extends Module {
  /** Takes tokens of shape [rows, length], and returns logits of [rows, length, vocabulary]. */
  public abstract Tensor logits(Tensor input);

  /** Tells whether a parameter is in a transformer block, and so not an embedding or the head. */
  public abstract boolean isInBlock(String name);
}
