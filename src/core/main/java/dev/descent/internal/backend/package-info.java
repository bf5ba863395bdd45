/** What the CPU and CUDA back ends each implement. */
@NullMarked
package dev.descent.internal.backend;

import org.jspecify.annotations.NullMarked;
