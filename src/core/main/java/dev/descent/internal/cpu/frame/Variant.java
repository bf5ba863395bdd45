package dev.descent.internal.cpu.frame;

import dev.descent.DType;
import dev.descent.internal.cpu.trace.MemoryKind;
import dev.descent.internal.plan.Layout;

/** Everything about a tensor that decides its loops and their coefficients. */
public record Variant(
    Layout layout,
    boolean sparse,
    MemoryKind weightKind,
    DType gradientType,
    MemoryKind gradientKind) {}
