package dev.descent.internal.cuda.step;

import dev.descent.CustomRule;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.cuda.CudaKernel;
import dev.descent.internal.cuda.Struct;
import dev.descent.internal.cuda.Structs;
import dev.descent.internal.custom.CustomProgram;
import dev.descent.internal.plan.RuleSpec;
import dev.descent.internal.plan.Slot;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.jspecify.annotations.Nullable;

/** The kernels of custom.cu. The driver compiles each one for a formula when it is first needed. */
final class CustomKernels {
  private CustomKernels() {}

  /** Returns a user's formula, or null for a built-in rule. */
  static @Nullable CustomProgram programOf(RuleSpec rule) {
    return rule.rule() instanceof CustomRule own ? CustomProgram.of(own.formula()) : null;
  }

  static CudaKernel kernel(CudaBackend cuda, String name, CustomProgram program) {
    return cuda.generatedKernel(
        "custom", name, program, template -> FormulaPtx.module(template, name, program));
  }

  /** Returns the launches that follow prepare's, and work out each formula's coefficients. */
  static List<StreamOp> preparations(Tables tables) {
    Map<CustomProgram, BitSet> users = new LinkedHashMap<>();
    List<Slot> slots = tables.plan.slots();
    for (int i = 0; i < slots.size(); i++) {
      CustomProgram program = programOf(slots.get(i).layout().rule());
      if (program != null) {
        users.computeIfAbsent(program, _ -> new BitSet()).set(i);
      }
    }
    List<StreamOp> ops = new ArrayList<>();
    users.forEach(
        (program, members) -> {
          long[] indices = members.stream().asLongStream().toArray();
          Struct arguments =
              tables
                  .arguments(Structs.CUSTOM_ARGS)
                  .set("slots", tables.upload(MemorySegment.ofArray(indices)))
                  .set("count", indices.length);
          CudaKernel kernel = kernel(tables.cuda, "prepare_custom", program);
          StreamOp launch =
              StreamOp.of(kernel, arguments, Math.ceilDiv(indices.length, Tables.THREADS));
          ops.add(StreamOp.forSlots(members, List.of(launch)));
        });
    return ops;
  }
}
