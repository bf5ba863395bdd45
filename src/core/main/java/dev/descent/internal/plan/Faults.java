package dev.descent.internal.plan;

import java.util.List;
import org.jspecify.annotations.Nullable;

/**
 * The faults since the last call of {@link Engine#takeFaults}.
 *
 * @param nonFinite the slots in which some elements were not updated, because of NaN or infinity
 * @param badRows the slots with a row index out of range, whose step was refused whole
 * @param skipStreak whether {@link Control#MAX_SKIP_STREAK} steps in a row were skipped
 * @param unexplainedSkip the slots that caused a skip which a dynamic loss scale above 1 does not
 *     explain, or null if there was no such skip
 */
public record Faults(
    List<Integer> nonFinite,
    List<Integer> badRows,
    boolean skipStreak,
    @Nullable List<Integer> unexplainedSkip) {}
