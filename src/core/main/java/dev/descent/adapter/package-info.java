/**
 * What every framework's adapter is built on. An adapter implements {@link
 * dev.descent.adapter.ParameterSource}, and {@link dev.descent.adapter.ModelOptimizer} does the
 * rest.
 */
@NullMarked
package dev.descent.adapter;

import org.jspecify.annotations.NullMarked;
