/**
 * Newton and quasi-Newton minimizers for smooth functions, and nonlinear least squares. Start at
 * {@link dev.descent.solve.Solver} or {@link dev.descent.solve.LeastSquares}.
 */
@NullMarked
package dev.descent.solve;

import org.jspecify.annotations.NullMarked;
