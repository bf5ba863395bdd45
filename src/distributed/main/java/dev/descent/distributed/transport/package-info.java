/**
 * The interface through which workers exchange host memory, for those who bring their own, such as
 * MPI.
 */
@NullMarked
package dev.descent.distributed.transport;

import org.jspecify.annotations.NullMarked;
