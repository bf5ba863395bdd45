/** Times the optimizers' steps beside PyTorch's. */
@NullMarked
package dev.descent.benchmarks.step;

import org.jspecify.annotations.NullMarked;
