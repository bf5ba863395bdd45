/** The collectives on CUDA. Only this package needs {@code descent-cuda}. */
@NullMarked
package dev.descent.distributed.internal.nccl;

import org.jspecify.annotations.NullMarked;
