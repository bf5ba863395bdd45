package dev.descent.internal.rules;

import dev.descent.internal.cpu.trace.Floats;
import dev.descent.internal.cpu.trace.Ints;
import dev.descent.internal.custom.CustomProgram;
import dev.descent.internal.custom.Node;
import dev.descent.internal.custom.Precision;
import dev.descent.internal.custom.StepValues;
import dev.descent.internal.plan.StateSpec;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.IntFunction;

/** {@link dev.descent.CustomRule}: replays its program into the tracer. FormulaPtx mirrors it. */
final class CustomFormula implements Formula {
  private static final Precision FORMAT = Precision.SINGLE;

  /** Two copies of this many operations are well within the length that one copy may have. */
  private static final int MOST_PAIRED = 60;

  private final CustomProgram program;
  private final double[] settings;

  CustomFormula(CustomProgram program, double[] settings) {
    this.program = program;
    this.settings = settings;
  }

  @Override
  public Floats update(Element e) {
    StepValues ofStep = new StepValues(program, settings);
    Map<Integer, Floats> values = new HashMap<>();
    for (int index : program.coefficients()) {
      values.put(index, e.coefficient((rate, t) -> ofStep.at(index, rate, t)));
    }
    IntFunction<Floats> valueOf =
        index ->
            values.computeIfAbsent(
                index, _ -> e.weight().constant((float) program.node(index).number()));
    for (int index : program.elementPart()) {
      Node node = program.node(index);
      values.put(index, compute(e, node, node.operands().stream().map(valueOf::apply).toList()));
    }
    for (int i = 0; i < program.states().size(); i++) {
      StateSpec state = program.states().get(i);
      Floats value = valueOf.apply(program.results().get(1 + i));
      e.store(state.name(), state.isSigned() ? value : e.nonNegative(value));
    }
    return valueOf.apply(program.results().getFirst());
  }

  @Override
  public boolean isLong() {
    return program.elementOperations() > MOST_PAIRED;
  }

  private static Floats compute(Element e, Node node, List<Floats> x) {
    return switch (node.operation()) {
      case GRADIENT -> e.gradient();
      case WEIGHT -> e.weight();
      case STATE -> e.state(node.name());
      case ADD -> x.get(0).add(x.get(1));
      case SUB -> x.get(0).sub(x.get(1));
      case MUL -> x.get(0).mul(x.get(1));
      case DIV -> x.get(0).div(x.get(1));
      case NEG -> x.get(0).neg();
      case ABS -> x.get(0).abs();
      case SQRT -> x.get(0).sqrt();
      case IF_LT -> x.get(3).blend(x.get(2), x.get(0).lt(x.get(1)));
      case IF_LE -> x.get(3).blend(x.get(2), x.get(0).le(x.get(1)));
      case IF_EQ -> x.get(3).blend(x.get(2), x.get(0).eq(x.get(1)));
      case BITS_TO_EXPONENT -> x.get(0).bits().shiftLeft(FORMAT.mantissaBits).asFloats();
      case EXPONENT ->
          withBitsOf(
              FORMAT.firstWithoutFraction(), x.get(0).bits().shiftRight(FORMAT.mantissaBits));
      case MANTISSA -> withBitsOf(1, x.get(0).bits().and((int) FORMAT.mantissaMask()));
      default -> throw new IllegalStateException(node + " has not been lowered");
    };
  }

  private static Floats withBitsOf(double number, Ints others) {
    return others.or(others.constant((int) FORMAT.bitsOf(number))).asFloats();
  }
}
