package dev.descent.djl;

import ai.djl.ndarray.NDArray;
import ai.djl.ndarray.NDList;
import ai.djl.ndarray.NDManager;
import ai.djl.nn.Block;
import ai.djl.nn.Parameter;
import ai.djl.pytorch.engine.PtNDArray;
import ai.djl.pytorch.engine.PtNDManager;
import ai.djl.pytorch.engine.PtSymbolBlock;
import ai.djl.pytorch.jni.JniUtils;
import java.lang.invoke.VarHandle;
import java.util.ArrayList;
import java.util.List;

/**
 * A TorchScript block, with the module that it ran when it was prepared for training. {@code
 * model.load} gives the block another module.
 */
record TorchScriptModule(PtSymbolBlock block, long handle) {
  private static final VarHandle IS_TRAINING =
      LibTorch.fieldOfDjl(PtSymbolBlock.class, "isTrain", boolean.class);

  /** Prepares each TorchScript block in a tree, so that a resumed run repeats an unbroken one. */
  static List<TorchScriptModule> prepareAll(Block root) {
    List<TorchScriptModule> modules = new ArrayList<>();
    if (root instanceof PtSymbolBlock block && canTrain(block)) {
      rebindParameters(block);
      // DJL loads a module in evaluation mode, but flags it as training, and so does not switch it.
      if ((boolean) IS_TRAINING.get(block)) {
        JniUtils.enableTrainingMode(block);
      }
      // After a module's first calls, the graph optimizer changes the order of its sums. This holds
      // for this thread, and DJL overrides it if ai.djl.pytorch.graph_optimizer is set.
      JniUtils.setGraphExecutorOptimize(false);
      modules.add(new TorchScriptModule(block, block.getHandle()));
    }
    root.getChildren().values().forEach(child -> modules.addAll(prepareAll(child)));
    return modules;
  }

  boolean isCurrent() {
    return block.getHandle() == handle;
  }

  /** A block that was loaded without {@code trainParam} can only be a model's frozen part. */
  private static boolean canTrain(PtSymbolBlock block) {
    return block.getDirectParameters().values().stream()
        .map(parameter -> DjlParameter.checked(parameter.getName(), "weight", parameter.getArray()))
        .anyMatch(array -> !TorchTensor.isInference(array));
  }

  /** After {@code model.load}, DJL's parameters are still the tensors of the earlier module. */
  private static void rebindParameters(PtSymbolBlock block) {
    List<Parameter> parameters = block.getDirectParameters().values();
    NDManager manager = parameters.getFirst().getArray().getManager();
    try (NDList present = JniUtils.moduleGetParams(block, (PtNDManager) manager)) {
      for (Parameter parameter : parameters) {
        PtNDArray array = (PtNDArray) parameter.getArray();
        NDArray loaded = present.get(parameter.getName());
        if (loaded == null) {
          throw new IllegalArgumentException(
              "The loaded TorchScript module has no parameter '%s'".formatted(parameter.getName()));
        }
        if (TorchTensor.identity((PtNDArray) loaded) != TorchTensor.identity(array)) {
          array.intern(loaded);
          array.setRequiresGradient(parameter.requiresGradient());
        }
      }
    }
  }
}
