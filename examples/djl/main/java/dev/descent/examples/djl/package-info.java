/** Trains a small network in DJL, with Descent as its optimizer. */
@NullMarked
package dev.descent.examples.djl;

import org.jspecify.annotations.NullMarked;
