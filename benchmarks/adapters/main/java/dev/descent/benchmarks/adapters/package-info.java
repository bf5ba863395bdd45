/** Times each adapter beside its framework's own Adam, and beside core's step. */
@NullMarked
package dev.descent.benchmarks.adapters;

import org.jspecify.annotations.NullMarked;
