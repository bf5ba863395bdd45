/** Which worker owns which elements, and the course of a sharded step and checkpoint. */
@NullMarked
package dev.descent.distributed.internal.sharding;

import org.jspecify.annotations.NullMarked;
