/** Messages between the hosts: TCP connections, time-outs, and the agreement on each call. */
@NullMarked
package dev.descent.distributed.internal.transport;

import org.jspecify.annotations.NullMarked;
