/** The matrix product, and the other loops over fp32 matrices in native memory. */
@NullMarked
package dev.descent.internal.cpu.matrix;

import org.jspecify.annotations.NullMarked;
