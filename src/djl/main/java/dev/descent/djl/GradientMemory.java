package dev.descent.djl;

import static dev.descent.adapter.ModelParameter.refuse;

import dev.descent.Tensor;
import dev.descent.adapter.Gradient;
import dev.descent.djl.LibTorch.Operator;
import org.jspecify.annotations.Nullable;

/** A gradient in the form that Descent takes, with the references that keep its memory alive. */
record GradientMemory(Gradient gradient, TorchTensor values, @Nullable TorchTensor rows)
    implements AutoCloseable {
  /** Takes over a reference to a contiguous gradient. */
  static GradientMemory dense(String name, TorchTensor values, DjlDevice device) {
    return new GradientMemory(new Gradient(values.view(device, name, "gradient")), values, null);
  }

  /** Copies the touched rows, since autograd may share them between tables or stride them. */
  static GradientMemory sparse(String name, TorchTensor gradient, DjlDevice device) {
    try (TorchTensor sharedRows = gradient.apply(Operator.INDICES);
        TorchTensor sharedValues = gradient.apply(Operator.VALUES)) {
      if (sharedRows.shape()[0] != 1) {
        throw refuse(name, "its gradient is sparse by element; it must be dense or sparse by row");
      }
      TorchTensor values = sharedValues.apply(Operator.CONTIGUOUS_COPY);
      Tensor valueView = values.view(device, name, "gradient");
      TorchTensor rows = sharedRows.apply(Operator.CONTIGUOUS_COPY);
      Tensor rowView = rows.view(device, name, "gradient");
      return new GradientMemory(
          new Gradient(valueView, rowView.slice(0, rowView.size())), values, rows);
    }
  }

  @Override
  public void close() {
    values.close();
    if (rows != null) {
      rows.close();
    }
  }
}
