/** Reduce-scatter, all-gather and broadcast of tensors in buckets, and their CPU form. */
@NullMarked
package dev.descent.distributed.internal.collectives;

import org.jspecify.annotations.NullMarked;
