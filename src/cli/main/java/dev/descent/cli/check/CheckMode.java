package dev.descent.cli.check;

import dev.descent.DType;
import dev.descent.Optimizer;
import dev.descent.Storage;

/** The configurations in which {@code check} runs each rule. */
enum CheckMode {
  FP32(DType.F32),
  CLIPPED(DType.F32),
  BF16(DType.BF16),
  COMPACT(DType.BF16);

  final DType type;

  CheckMode(DType type) {
    this.type = type;
  }

  Optimizer.Builder configure(Optimizer.Builder builder) {
    return switch (this) {
      case FP32, BF16 -> builder;
      case CLIPPED -> builder.clipValue(0.9).clipNorm(10);
      case COMPACT -> builder.storage(Storage.COMPACT);
    };
  }
}
