package dev.descent.internal.checkpoint;

import dev.descent.internal.plan.RunCounters;
import java.util.List;

/**
 * An optimizer's counters.
 *
 * @param steps for each slot, the steps that it has taken
 */
public record SavedCounters(RunCounters progress, List<Long> steps) {}
