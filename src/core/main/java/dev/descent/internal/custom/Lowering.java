package dev.descent.internal.custom;

import static dev.descent.internal.custom.Operation.ABS;
import static dev.descent.internal.custom.Operation.CONSTANT;
import static dev.descent.internal.custom.Operation.DIV;
import static dev.descent.internal.custom.Operation.IF_EQ;
import static dev.descent.internal.custom.Operation.IF_LE;
import static dev.descent.internal.custom.Operation.IF_LT;
import static dev.descent.internal.custom.Operation.MUL;

import dev.descent.internal.custom.Nodes.Level;
import dev.descent.internal.plan.RuleSpec;
import java.util.Arrays;
import java.util.List;

/**
 * Rewrites a recorded formula in operations that IEEE 754 defines exactly, so that every back end
 * gets the same bits from a few lines of its own.
 */
final class Lowering {
  final Nodes nodes = new Nodes();
  final int zero = nodes.constant(0);
  final int one = nodes.constant(1);

  /** For each recorded node, its index in {@link #nodes}. */
  private final int[] lowered;

  Lowering(Nodes recorded) {
    lowered = new int[recorded.size()];
    for (int i = 0; i < lowered.length; i++) {
      Node node = recorded.get(i);
      int[] operands = node.operands().stream().mapToInt(this::of).toArray();
      if (node.operation() == MUL) {
        lowered[i] = product(recorded, node.operands().get(0), node.operands().get(1));
      } else {
        lowered[i] = operands.length == 0 ? nodes.add(node) : lower(node.operation(), operands);
      }
    }
  }

  int of(int recorded) {
    return lowered[recorded];
  }

  /** Adds an operation, or its result if all operands are constants. */
  int apply(Operation operation, int... operands) {
    if (nodes.level(operands) != Level.CONSTANT) {
      return nodes.apply(operation, operands);
    }
    double[] x =
        Arrays.copyOf(Arrays.stream(operands).mapToDouble(i -> nodes.get(i).number()).toArray(), 4);
    return nodes.constant(operation.apply(x[0], x[1], x[2], x[3]));
  }

  /** Returns x where a comparison of a with b holds, and otherwise y. */
  int choose(Operation comparison, int a, int b, int x, int y) {
    if (nodes.level(a, b) != Level.ELEMENT && nodes.level(x, y) == Level.ELEMENT) {
      // The comparison must stay in double: in fp32, step counts past 2^24 would look equal.
      return apply(IF_EQ, apply(comparison, a, b, one, zero), zero, y, x);
    }
    return apply(comparison, a, b, x, y);
  }

  Precision precisionOf(int value) {
    return nodes.level(value) == Level.ELEMENT ? Precision.SINGLE : Precision.DOUBLE;
  }

  private int lower(Operation operation, int[] operands) {
    int a = operands[0];
    int b = operands[Math.min(1, operands.length - 1)];
    return switch (operation) {
      // A division takes as long as ten products, and a bias correction needs none.
      case DIV ->
          nodes.level(a) == Level.ELEMENT && nodes.level(b) != Level.ELEMENT
              ? apply(MUL, a, apply(DIV, one, b))
              : apply(DIV, a, b);
      case SQUARE -> square(a);
      case SIGN -> choose(IF_LT, zero, a, one, choose(IF_LT, a, zero, nodes.constant(-1), a));
      case MIN -> extreme(true, a, b);
      case MAX -> extreme(false, a, b);
      case LT -> choose(IF_LT, a, b, one, zero);
      case LE -> choose(IF_LE, a, b, one, zero);
      case EQ -> choose(IF_EQ, a, b, one, zero);
      case SELECT -> select(a, b, operands[2]);
      case EXP -> new ElementaryFunctions(this).exp(a);
      case LOG -> new ElementaryFunctions(this).log(a);
      case POW -> new ElementaryFunctions(this).pow(a, b);
      default -> apply(operation, operands);
    };
  }

  /**
   * Takes recorded nodes. Where only x depends on an element, a × (x / b) becomes x × (a / b), so
   * that a rate and a bias correction cost one product together.
   */
  private int product(Nodes recorded, int left, int right) {
    boolean isLeftFactor = recorded.level(left) != Level.ELEMENT;
    int factor = isLeftFactor ? left : right;
    Node other = recorded.get(isLeftFactor ? right : left);
    if (other.operation() == DIV
        && recorded.level(other.operands().get(0)) == Level.ELEMENT
        && recorded.level(factor, other.operands().get(1)) != Level.ELEMENT) {
      return apply(
          MUL, of(other.operands().get(0)), apply(DIV, of(factor), of(other.operands().get(1))));
    }
    return apply(MUL, of(left), of(right));
  }

  /** An element's value gets the floor of the built-in rules, unless it is 0. */
  private int square(int a) {
    int base = a;
    if (nodes.level(a) == Level.ELEMENT) {
      int floor = nodes.constant(RuleSpec.LEAST_SQUARED);
      base = choose(IF_LT, apply(ABS, a), floor, choose(IF_EQ, a, zero, zero, floor), a);
    }
    return apply(MUL, base, base);
  }

  /** A NaN in either operand propagates, so that it reaches the guard. */
  private int extreme(boolean least, int a, int b) {
    if (nodes.level(a).compareTo(nodes.level(b)) < 0) {
      return extreme(least, b, a);
    }
    boolean isNumber = nodes.get(b).operation() == CONSTANT && !Double.isNaN(nodes.get(b).number());
    int otherwise = isNumber ? a : choose(IF_EQ, b, b, a, b);
    return least ? choose(IF_LT, b, a, b, otherwise) : choose(IF_LT, a, b, b, otherwise);
  }

  /** A condition that is a comparison selects directly, without first becoming 1 or 0. */
  private int select(int condition, int x, int y) {
    Node test = nodes.get(condition);
    List<Integer> operands = test.operands();
    return operands.size() == 4 && operands.subList(2, 4).equals(List.of(one, zero))
        ? choose(test.operation(), operands.get(0), operands.get(1), x, y)
        : choose(IF_EQ, condition, zero, y, x);
  }
}
