/**
 * A user's own formula. {@link FormulaGraph} records it, {@link FormulaText} is its saved form, and
 * {@link CustomProgram} is what both back ends run.
 */
@NullMarked
package dev.descent.internal.custom;

import org.jspecify.annotations.NullMarked;
