package dev.descent;

import static java.util.Objects.requireNonNull;

import java.util.List;
import java.util.function.Supplier;

/**
 * One tensor of a model, for {@link Optimizer#setModelTensors}.
 *
 * @param names one, or several if the tensor is tied. If the optimizer has a parameter with one of
 *     them, this describes that parameter
 * @param memory gives the tensor, on the optimizer's device. It is called only when a file needs
 *     the tensor, and may throw an {@link IllegalArgumentException} that says why there is none
 */
public record ModelTensor(List<String> names, Role role, Supplier<Tensor> memory) {
  /** What a tensor is to the model. */
  public enum Role {
    /** A parameter that trains. A file must have it. */
    TRAINABLE,
    /** A parameter that does not train. A file may lack it. */
    FROZEN,
    /** A tensor that is not a parameter, such as batch norm's statistics. Checkpoints hold it. */
    BUFFER
  }

  /** Copies the names, of which there must be at least one. */
  public ModelTensor {
    names = List.copyOf(names);
    requireNonNull(role, "role");
    requireNonNull(memory, "memory");
    if (names.isEmpty()) {
      throw new IllegalArgumentException("A tensor needs at least one name");
    }
  }

  /** Describes a frozen parameter. */
  public static ModelTensor frozen(String name, Tensor weight) {
    requireNonNull(weight, "weight");
    return new ModelTensor(List.of(name), Role.FROZEN, () -> weight);
  }

  /** Describes a buffer. */
  public static ModelTensor buffer(String name, Tensor values) {
    requireNonNull(values, "values");
    return new ModelTensor(List.of(name), Role.BUFFER, () -> values);
  }

  /** Describes a trainable parameter that has several names, such as a tied embedding. */
  public static ModelTensor tied(List<String> names, Tensor weight) {
    requireNonNull(weight, "weight");
    return new ModelTensor(names, Role.TRAINABLE, () -> weight);
  }
}
