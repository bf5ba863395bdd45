/**
 * The table of rules, and each rule's formula for the CPU. A formula's twin in {@code kernels/}
 * does the same operations in the same order.
 */
@NullMarked
package dev.descent.internal.rules;

import org.jspecify.annotations.NullMarked;
