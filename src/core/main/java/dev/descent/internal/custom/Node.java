package dev.descent.internal.custom;

import java.util.List;

/**
 * One value of a formula.
 *
 * @param operands the indices of earlier nodes in its {@link Nodes}
 * @param name of a setting or a state, and otherwise empty
 * @param number of a constant, and otherwise 0
 */
public record Node(Operation operation, List<Integer> operands, String name, double number) {}
