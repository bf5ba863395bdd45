/** The optimizer on one device: its parameters, their state, and the checks on each call. */
@NullMarked
package dev.descent.internal.optimizer;

import org.jspecify.annotations.NullMarked;
