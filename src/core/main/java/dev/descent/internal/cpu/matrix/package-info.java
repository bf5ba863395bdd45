/** Dense linear algebra: products of fp32 matrices in native memory, and QR on Java arrays. */
@NullMarked
package dev.descent.internal.cpu.matrix;

import org.jspecify.annotations.NullMarked;
