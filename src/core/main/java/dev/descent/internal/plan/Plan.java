package dev.descent.internal.plan;

import dev.descent.Stages;
import dev.descent.internal.memory.Span;
import java.util.List;
import java.util.function.LongConsumer;
import org.jspecify.annotations.Nullable;

/**
 * Everything that an {@link Engine} needs. Each span is in the device's memory and outlives it.
 *
 * @param control laid out as {@link Control} says
 * @param stepCounts I64, for each slot the steps that it has taken
 * @param skipCauses F64, for each slot 1 if its gradient was not finite in the latest step, else 0
 * @param squares F64, for each slot what {@link ParameterSquares} lists, if the stages measure
 *     parameters
 * @param schedule F64, the schedule's factors. The last one applies to all later steps
 * @param reduceNorm given the stream, sums {@link Control#SQUARED_NORM} over the ranks in place.
 *     The skip causes are set by then
 */
public record Plan(
    List<RuleSpec> groups,
    List<Slot> slots,
    Stages stages,
    Span control,
    Span stepCounts,
    Span skipCauses,
    Span squares,
    Span schedule,
    @Nullable LongConsumer reduceNorm) {}
