package dev.descent.djl;

import static dev.descent.adapter.ModelParameter.refuse;

import ai.djl.Model;
import ai.djl.ndarray.NDArray;
import ai.djl.nn.Block;
import ai.djl.nn.Parameter;
import ai.djl.pytorch.engine.PtNDArray;
import ai.djl.pytorch.engine.PtSymbolBlock;
import ai.djl.util.Pair;
import dev.descent.adapter.ModelBuffer;
import java.util.ArrayList;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;

/** A DJL model's parameters, under the keys of {@code block.getParameters()}. */
final class ModelSource extends DjlSource {
  /** One name in the model. */
  private static final class NamedParameter {
    final Parameter parameter;
    final DjlParameter own;

    /** The parameter of the tensor's first name, which represents all names of a tied tensor. */
    final DjlParameter first;

    /** The value of {@link #steps} at the latest call of DJL's trainer for this parameter. */
    long calledAt = -1;

    NamedParameter(Parameter parameter, DjlParameter own, DjlParameter first) {
      this.parameter = parameter;
      this.own = own;
      this.first = first;
    }

    boolean isCurrent() {
      return parameter.isInitialized() && own.isOf(parameter.getArray());
    }
  }

  private static final Set<Parameter.Type> STATISTICS =
      EnumSet.of(Parameter.Type.RUNNING_MEAN, Parameter.Type.RUNNING_VAR);

  private final Model model;
  private final DjlDevice device;
  private final Map<String, NamedParameter> byId = new HashMap<>();
  private List<NamedParameter> entries = List.of();
  private List<TorchScriptModule> modules = List.of();
  private boolean outdated = true;

  /** References to TorchScript buffers, which last until {@link #run} returns. */
  private final List<TorchTensor> lent = new ArrayList<>();

  /** Counts the steps that {@link #update} has started. */
  private long steps;

  private boolean stepReturned;

  ModelSource(Model model, DjlDevice device) {
    super(device);
    this.model = model;
    this.device = device;
  }

  /** Notes that blocks may have been added or removed. A walk over them is too slow for a step. */
  void invalidate() {
    outdated = true;
  }

  @Override
  public List<DjlParameter> parameters() {
    if (outdated
        || !modules.stream().allMatch(TorchScriptModule::isCurrent)
        || !entries.stream().allMatch(NamedParameter::isCurrent)) {
      list();
    }
    return super.parameters();
  }

  /** DJL lists its own batch norm's statistics as parameters that take no gradient. */
  @Override
  public List<ModelBuffer> buffers() {
    var _ = parameters();
    List<ModelBuffer> buffers = new ArrayList<>();
    entries.stream()
        .filter(entry -> STATISTICS.contains(entry.parameter.getType()))
        .forEach(entry -> buffers.add(new ModelBuffer(entry.own.name(), entry.own::weight)));
    addTorchScriptBuffers(model.getBlock(), "", buffers);
    return buffers;
  }

  @Override
  public void run(Runnable work) {
    int outer = lent.size();
    try {
      work.run();
    } finally {
      while (lent.size() > outer) {
        lent.removeLast().close();
      }
    }
  }

  /**
   * Handles the call that DJL's trainer makes for one parameter. The first call of each pass over
   * the parameters steps the whole model, so no update waits for a later call.
   */
  @SuppressWarnings("ReferenceEquality") // NDArray.equals compares contents.
  void update(String id, NDArray array, Runnable step) {
    NamedParameter entry = byId.get(id);
    // Most calls are for a parameter that this pass has stepped, and touch no native memory.
    if (entry == null
        || entry.own.array != array
        || !stepReturned
        || !entry.first.stepped
        || entry.calledAt == steps) {
      entry = entryOf(id, array);
      if (entry.calledAt == steps || entry.first.accumulated.isNew()) {
        steps++;
        stepReturned = false; // After an exception, the trainer makes no more calls in this pass.
        step.run();
        stepReturned = true;
        entry = entryOf(id, array);
      }
    }
    entry.calledAt = steps;
    entry.first.stepped = false;
  }

  /** Names them as {@code getParameters()} names a block's parameters. */
  private void addTorchScriptBuffers(Block block, String prefix, List<ModelBuffer> buffers) {
    if (block instanceof PtSymbolBlock script) {
      try {
        TorchScriptBuffers.forEach(
            script.getHandle(),
            (key, tensor) -> {
              String name = prefix + key;
              lent.add(tensor);
              buffers.add(new ModelBuffer(name, () -> tensor.view(device, name, "value")));
            });
      } catch (IllegalArgumentException unreachable) {
        buffers.add(
            new ModelBuffer(
                prefix + "*",
                () -> {
                  throw unreachable;
                }));
      }
    }
    for (Pair<String, Block> child : block.getChildren()) {
      addTorchScriptBuffers(child.getValue(), prefix + child.getKey() + "_", buffers);
    }
  }

  private NamedParameter entryOf(String id, NDArray array) {
    NamedParameter entry = byId.get(id);
    if (entry == null || !entry.own.isOf(array)) {
      list();
      entry = byId.get(id);
    }
    if (entry == null) {
      throw refuse(DropIn.nameOf(id, array), "it is not in the model '" + model.getName() + "'");
    }
    if (!entry.own.isOf(array)) {
      throw refuse(
          entry.own.name(),
          array.getDevice().equals(device.where())
              ? "the trainer holds an array that the model has replaced; make a new trainer"
              : "DJL trains a copy of it on another device, which Descent cannot update in place."
                  + " Give the TrainingConfig the model's own device alone, with optDevices");
    }
    return entry;
  }

  private void list() {
    Block block = model.getBlock();
    if (block == null) {
      throw new IllegalStateException("The model has no block; call setBlock first");
    }
    outdated = true; // Until the listing has succeeded.
    modules = TorchScriptModule.prepareAll(block);
    List<Pair<String, Parameter>> all = block.getParameters().stream().toList();
    all.forEach(named -> check(named.getKey(), named.getValue()));
    Map<String, NamedParameter> earlier = new HashMap<>();
    entries.forEach(entry -> earlier.put(entry.own.name(), entry));
    Map<Long, DjlParameter> firsts = new HashMap<>();
    entries = new ArrayList<>();
    byId.clear();
    for (Pair<String, Parameter> named : all) {
      Parameter parameter = named.getValue();
      NamedParameter old = earlier.remove(named.getKey());
      DjlParameter own =
          old != null && old.parameter.equals(parameter) && old.isCurrent()
              ? old.own
              : new DjlParameter(
                  named.getKey(), parameter.getArray(), parameter::requiresGradient, device);
      own.accumulated.arrays = 0;
      DjlParameter first = firsts.computeIfAbsent(own.identity(), _ -> own);
      first.accumulated.arrays++;
      entries.add(new NamedParameter(parameter, own, first));
      byId.put(parameter.getId(), entries.getLast());
    }
    setParameters(entries.stream().map(entry -> entry.own).toList());
    outdated = false;
  }

  private static void check(String name, Parameter parameter) {
    if (!parameter.isInitialized()) {
      throw new IllegalStateException(
          "Parameter '%s' is closed or has no array yet; call trainer.initialize first"
              .formatted(name));
    }
    PtNDArray array = DjlParameter.checked(name, "weight", parameter.getArray());
    if (parameter.requiresGradient() && !array.hasGradient()) {
      throw refuse(
          name,
          "it is not frozen, but its array takes no gradient. After model.load, make a new"
              + " trainer");
    }
  }
}
