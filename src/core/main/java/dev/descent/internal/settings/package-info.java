/** Range checks and copies for the records that hold settings. */
@NullMarked
package dev.descent.internal.settings;

import org.jspecify.annotations.NullMarked;
