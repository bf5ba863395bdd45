/** Joins a CUDA device to the step's engine and the solvers' vectors, which both build on it. */
@NullMarked
package dev.descent.internal.cuda.provider;

import org.jspecify.annotations.NullMarked;
