/** The GPT example, sharded over the executors of a Spark cluster. */
@NullMarked
package dev.descent.examples.spark;

import org.jspecify.annotations.NullMarked;
