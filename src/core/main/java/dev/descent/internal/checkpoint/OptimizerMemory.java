package dev.descent.internal.checkpoint;

import dev.descent.LossScaling;
import dev.descent.ModelTensor;
import dev.descent.ModelTensor.Role;
import dev.descent.Tensor;
import dev.descent.internal.backend.Backend;
import dev.descent.internal.device.BackendDevice;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.Slot;
import dev.descent.internal.settings.Require;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import java.util.zip.CRC32C;
import org.jspecify.annotations.Nullable;

/**
 * An optimizer's weights and state: what a checkpoint is saved from or loaded into.
 *
 * @param wholeWeights for a worker, every whole weight by name, whether or not it has a slot for a
 *     piece of it. Empty when the slots are the whole model
 * @param model the tensors that the caller has described: frozen weights, buffers and tied names
 * @param rank this worker's, or 0
 */
public record OptimizerMemory(
    Backend backend,
    List<Slot> slots,
    LossScaling lossScaling,
    Map<String, Tensor> wholeWeights,
    List<ModelTensor> model,
    int rank) {
  /**
   * A parameter or buffer of the model, whose memory is asked for only when a file needs it.
   *
   * @param slot null unless it has state
   */
  record Member(List<String> names, Role role, @Nullable Slot slot, Supplier<ModelWeight> memory) {
    String name() {
      return slot == null ? names.getFirst() : slot.name();
    }

    ModelWeight resolve() {
      return memory.get();
    }
  }

  /** Returns the described tensors in their order, and then the other slots. */
  List<Member> members() {
    Map<String, Slot> others = new LinkedHashMap<>();
    slots.forEach(slot -> others.put(slot.name(), slot));
    List<Member> members = new ArrayList<>();
    for (ModelTensor tensor : model) {
      Slot slot = null;
      for (String name : tensor.names()) {
        if (!others.containsKey(name)) {
          continue;
        }
        if (slot != null || tensor.role() == Role.BUFFER) {
          throw Require.invalidParameter(
              name, "the model's tensors give its name to another tensor");
        }
        slot = others.remove(name);
      }
      members.add(
          slot == null
              ? new Member(tensor.names(), tensor.role(), null, () -> resolve(tensor))
              : member(tensor.names(), tensor.role(), slot));
    }
    others.forEach((name, slot) -> members.add(member(List.of(name), Role.TRAINABLE, slot)));
    return members;
  }

  List<Long> wholeShape(Slot slot) {
    Tensor whole = wholeWeights.get(slot.name());
    return whole == null ? slot.shape() : Arrays.stream(whole.shape()).boxed().toList();
  }

  /** Returns the CRC-32C of the whole weight, so that it does not depend on how that is split. */
  long weightChecksum(Slot slot, MemorySegment scratch) {
    Span weight = wholeWeight(slot);
    long bytes = weight.memory().byteSize();
    CRC32C crc = new CRC32C();
    for (long done = 0; done < bytes; done += scratch.byteSize()) {
      MemorySegment run = scratch.asSlice(0, Math.min(scratch.byteSize(), bytes - done));
      backend.download(weight.memory().asSlice(done, run.byteSize()), run);
      crc.update(run.asByteBuffer());
    }
    return crc.getValue();
  }

  private Span wholeWeight(Slot slot) {
    Tensor whole = wholeWeights.get(slot.name());
    return whole == null ? slot.weight() : DeviceTensor.of(whole).span();
  }

  private Member member(List<String> names, Role role, Slot slot) {
    return new Member(
        names,
        role,
        slot,
        () -> new ModelWeight(slot.name(), role, wholeShape(slot), wholeWeight(slot), slot));
  }

  private ModelWeight resolve(ModelTensor described) {
    String name = described.names().getFirst();
    Tensor tensor = described.memory().get();
    if (!((BackendDevice) tensor.device()).backend().equals(backend)) {
      throw Require.invalidParameter(name, "it is not on the optimizer's Device");
    }
    List<Long> shape = Arrays.stream(tensor.shape()).boxed().toList();
    return new ModelWeight(name, described.role(), shape, DeviceTensor.of(tensor).span(), null);
  }
}
