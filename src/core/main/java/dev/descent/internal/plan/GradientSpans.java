package dev.descent.internal.plan;

import dev.descent.internal.memory.Span;
import org.jspecify.annotations.Nullable;

/** A parameter's gradient: dense, or with {@code rows} the values of those rows. */
public record GradientSpans(Span values, @Nullable Span rows) {}
