/** The API's devices and tensors, over a back end. */
@NullMarked
package dev.descent.internal.device;

import org.jspecify.annotations.NullMarked;
