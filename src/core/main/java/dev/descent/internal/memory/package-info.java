/** Typed ranges of host or device memory. */
@NullMarked
package dev.descent.internal.memory;

import org.jspecify.annotations.NullMarked;
