package dev.descent;

import dev.descent.internal.optimizer.FusedOptimizer;
import dev.descent.internal.optimizer.ParameterTable;
import dev.descent.internal.optimizer.Shards;
import java.util.Arrays;
import java.util.List;
import java.util.Objects;

/**
 * An immutable description of an optimizer, before any memory is allocated. {@link
 * Optimizer.Builder#spec} returns one.
 */
public record OptimizerSpec(Device device, List<Group> groups, Stages stages) {
  /** A longer vector is no gain or bias, but many tensors in one flat buffer. */
  private static final long LONGEST_FULL_VECTOR = 1 << 20;

  /** Parameters that share a rule and a storage. It may be empty until {@link Optimizer#add}. */
  public record Group(Rule rule, Storage storage, List<Parameter> parameters) {
    /** Copies the list. */
    public Group {
      Objects.requireNonNull(rule, "rule");
      Objects.requireNonNull(storage, "storage");
      parameters = List.copyOf(parameters);
    }
  }

  /** Copies the list, which must have a group. */
  public OptimizerSpec {
    Objects.requireNonNull(device, "device");
    Objects.requireNonNull(stages, "stages");
    groups = List.copyOf(groups);
    if (groups.isEmpty()) {
      throw new IllegalArgumentException("The optimizer has no group; add at least one");
    }
  }

  /** Returns the parameters of all groups, in order. */
  public List<Parameter> parameters() {
    return groups.stream().flatMap(group -> group.parameters().stream()).toList();
  }

  /** Returns the storage that a weight of some type and shape gets in a group. */
  public Storage storageOf(int group, DType type, long... shape) {
    long size = Arrays.stream(shape).reduce(1, Math::multiplyExact);
    boolean isVector =
        size <= LONGEST_FULL_VECTOR && Arrays.stream(shape).anyMatch(axis -> axis == size);
    return stages.keepsVectorsFull() && type == DType.BF16 && isVector
        ? Storage.FULL
        : groups.get(group).storage().forSize(size);
  }

  /**
   * Makes the checks of {@link #build}, and returns what {@link Optimizer#stateBytes} would then
   * be. It allocates nothing.
   *
   * @throws IllegalArgumentException if names repeat, memory overlaps, or settings conflict
   */
  public long stateBytes() {
    return ParameterTable.plannedBytes(this, Shards.NONE);
  }

  /**
   * Validates the configuration and allocates the state.
   *
   * @throws IllegalArgumentException if names repeat, memory overlaps, or settings conflict
   * @throws OutOfDeviceMemoryException if the state does not fit
   */
  public Optimizer build() {
    return new FusedOptimizer(this, Shards.NONE);
  }
}
