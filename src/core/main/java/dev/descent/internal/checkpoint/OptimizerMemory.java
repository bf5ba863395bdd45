package dev.descent.internal.checkpoint;

import dev.descent.LossScaling;
import dev.descent.Tensor;
import dev.descent.internal.backend.Backend;
import dev.descent.internal.device.DeviceTensor;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.Slot;
import java.lang.foreign.MemorySegment;
import java.util.Arrays;
import java.util.List;
import java.util.Map;
import java.util.zip.CRC32C;

/**
 * An optimizer's weights and state: what a checkpoint is saved from or loaded into.
 *
 * @param wholeWeights for a worker, every whole weight by name, whether or not it has a slot for a
 *     piece of it. Empty when the slots are the whole model
 */
public record OptimizerMemory(
    Backend backend, List<Slot> slots, LossScaling lossScaling, Map<String, Tensor> wholeWeights) {
  List<Long> wholeShape(Slot slot) {
    Tensor whole = wholeWeights.get(slot.name());
    return whole == null ? slot.shape() : Arrays.stream(whole.shape()).boxed().toList();
  }

  /** Returns the CRC-32C of the whole weight, so that it does not depend on how that is split. */
  long weightChecksum(Slot slot, MemorySegment scratch) {
    Tensor whole = wholeWeights.get(slot.name());
    Span weight = whole == null ? slot.weight() : DeviceTensor.of(whole).span();
    long bytes = weight.memory().byteSize();
    CRC32C crc = new CRC32C();
    for (long done = 0; done < bytes; done += scratch.byteSize()) {
      MemorySegment run = scratch.asSlice(0, Math.min(scratch.byteSize(), bytes - done));
      backend.download(weight.memory().asSlice(done, run.byteSize()), run);
      crc.update(run.asByteBuffer());
    }
    return crc.getValue();
  }
}
