/** How workers find each other, prove the shared secret, and connect. */
@NullMarked
package dev.descent.distributed.internal.rendezvous;

import org.jspecify.annotations.NullMarked;
