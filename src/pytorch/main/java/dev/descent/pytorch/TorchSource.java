package dev.descent.pytorch;

import dev.descent.Device;
import dev.descent.Rule;
import dev.descent.Storage;
import dev.descent.adapter.ModelBuffer;
import dev.descent.adapter.ModelParameter;
import dev.descent.adapter.ParameterGroup;
import dev.descent.adapter.ParameterSource;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.BiPredicate;
import java.util.function.Consumer;
import java.util.function.Predicate;
import org.bytedeco.javacpp.BytePointer;
import org.bytedeco.javacpp.Pointer;
import org.bytedeco.javacpp.PointerScope;
import org.bytedeco.pytorch.JitModule;
import org.bytedeco.pytorch.Tensor;
import org.jspecify.annotations.Nullable;

/** Named PyTorch tensors as the parameters of a model. */
final class TorchSource implements ParameterSource {
  /**
   * A group as the builder takes it.
   *
   * @param takes null for all parameters that are left
   */
  record Group(
      Rule rule,
      @Nullable BiPredicate<String, Tensor> takes,
      @Nullable Storage storage,
      boolean sparse) {}

  private final TorchMemory memory;
  private final TorchBuffers buffers;
  private final List<Group> groups;
  private final boolean zeroesGradients;
  private final Map<String, TorchParameter> byName = new LinkedHashMap<>();
  private List<TorchParameter> parameters = List.of();

  /**
   * Opens the device of the first trainable tensor.
   *
   * @param script the TorchScript module that has the buffers, if there is one
   */
  TorchSource(
      Map<String, Tensor> tensors,
      @Nullable JitModule script,
      List<Group> groups,
      boolean zeroesGradients) {
    Map.Entry<String, Tensor> sample =
        tensors.entrySet().stream()
            .filter(entry -> entry.getValue().requires_grad())
            .findFirst()
            .orElseThrow(
                () ->
                    new IllegalArgumentException(
                        "No tensor requires a gradient, so none can be trained"));
    this.groups = List.copyOf(groups);
    this.zeroesGradients = zeroesGradients;
    memory = new TorchMemory(sample.getKey(), sample.getValue());
    buffers = new TorchBuffers(script);
    try {
      add(tensors);
    } catch (RuntimeException | Error e) {
      close();
      throw e;
    }
  }

  /** Takes in the tensors that are not known yet. */
  void add(Map<String, Tensor> tensors) {
    tensors.forEach(
        (name, tensor) -> {
          TorchParameter known = byName.get(name);
          if (known != null && !known.tensor().is_same(tensor)) {
            throw ModelParameter.refuse(
                name, "the optimizer already has another tensor of that name");
          }
        });
    tensors.forEach(
        (name, tensor) ->
            byName.computeIfAbsent(name, _ -> new TorchParameter(name, tensor, this)));
    List<ParameterGroup> byNames = groups();
    for (TorchParameter parameter : byName.values()) {
      int group = ParameterGroup.indexOf(byNames, parameter.name());
      parameter.sparse = group >= 0 && groups.get(group).sparse();
    }
    parameters = List.copyOf(byName.values());
  }

  void addBuffers(Map<String, Tensor> tensors) {
    buffers.add(tensors);
  }

  List<ParameterGroup> groups() {
    List<ParameterGroup> byNames = new ArrayList<>();
    for (Group group : groups) {
      BiPredicate<String, Tensor> takes = group.takes();
      Predicate<String> names =
          takes == null
              ? null
              : name -> takes.test(name, Objects.requireNonNull(byName.get(name)).tensor());
      byNames.add(new ParameterGroup(group.rule(), names, group.storage()));
    }
    return byNames;
  }

  TorchMemory memory() {
    return memory;
  }

  boolean zeroesGradients() {
    return zeroesGradients;
  }

  @Override
  public Device device() {
    return memory.device();
  }

  @Override
  public List<TorchParameter> parameters() {
    return parameters;
  }

  @Override
  public List<ModelBuffer> buffers() {
    List<ModelBuffer> all = new ArrayList<>();
    buffers
        .current()
        .forEach(
            (name, buffer) ->
                all.add(new ModelBuffer(name, () -> memory.wrap(name, "buffer", buffer))));
    return all;
  }

  @Override
  public long stream() {
    return memory.stream();
  }

  @Override
  public void run(Runnable work) {
    try (PointerScope _ = new PointerScope()) {
      work.run();
      // Each allocation makes JavaCPP check its limit. If new state has broken it, the error should
      // come from here, where it can be explained, and not from the caller's next operation.
      new BytePointer(1L).close();
    } catch (OutOfMemoryError e) {
      throw explained(e);
    }
  }

  @Override
  public void beforeAllocation() {
    memory.emptyCache();
  }

  @Override
  public void afterWeightsChange() {
    parameters.forEach(TorchParameter::bumpVersion);
    for (Tensor buffer : buffers.current().values()) {
      if (!buffer.is_inference()) {
        buffer.unsafeGetTensorImpl().bump_version();
      }
    }
  }

  @Override
  public float[] probe(float[] values, Consumer<dev.descent.Tensor> update) {
    try {
      return memory.probe(values, update);
    } catch (OutOfMemoryError e) {
      throw explained(e);
    }
  }

  @Override
  public void close() {
    try (memory;
        buffers) {
      byName.values().forEach(TorchParameter::close);
    }
  }

  private static OutOfMemoryError explained(OutOfMemoryError e) {
    long limit = Pointer.maxPhysicalBytes();
    if (limit <= 0 || Pointer.physicalBytes() <= limit) {
      return e;
    }
    OutOfMemoryError explained =
        new OutOfMemoryError(
            "With the optimizer's state the process uses %s, and JavaCPP allows it %s, by default four times -Xmx."
                    .formatted(
                        Pointer.formatBytes(Pointer.physicalBytes()), Pointer.formatBytes(limit))
                + " Start Java with -Dorg.bytedeco.javacpp.maxPhysicalBytes=0 to lift that limit");
    explained.initCause(e);
    return explained;
  }
}
