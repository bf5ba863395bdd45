/** The CPU back end's thread pool. */
@NullMarked
package dev.descent.internal.cpu.threads;

import org.jspecify.annotations.NullMarked;
