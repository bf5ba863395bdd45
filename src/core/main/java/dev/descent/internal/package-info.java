/** The implementation behind the API. Not for users: anything here may change. */
@NullMarked
package dev.descent.internal;

import org.jspecify.annotations.NullMarked;
