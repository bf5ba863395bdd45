package dev.descent.internal.cuda.step;

import dev.descent.internal.custom.CustomProgram;
import dev.descent.internal.custom.Node;
import dev.descent.internal.custom.Operation;
import dev.descent.internal.custom.Precision;
import dev.descent.internal.plan.StateSpec;
import java.util.List;
import java.util.Locale;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;

/**
 * Writes a user's formula into the PTX of custom.cu. It emits only fixed instructions, registers
 * and hexadecimal numbers, and never a name that the user chose. Mirrors CustomFormula.java and
 * {@code Operation.apply}.
 */
public final class FormulaPtx {
  private static final String ENTRY = ".visible .entry ";

  /** custom.cu's comments list registers: the results, two inputs, and the numbered inputs. */
  private static final Pattern COMMENT =
      Pattern.compile("// (ELEMENT|STEP)_PART (.*) \\| (.*) \\| (.*)");

  private final CustomProgram program;
  private final Precision format;
  private final List<String> results;
  private final List<String> inputs;
  private final List<String> numbered;
  private final StringBuilder code = new StringBuilder();

  private FormulaPtx(CustomProgram program, MatchResult comment) {
    this.program = program;
    format = comment.group(1).equals("ELEMENT") ? Precision.SINGLE : Precision.DOUBLE;
    results = registers(comment.group(2));
    inputs = registers(comment.group(3));
    numbered = registers(comment.group(4));
  }

  /** Returns a module that has only one kernel of {@code template}, with the formula in it. */
  public static String module(String template, String kernel, CustomProgram program) {
    int start = template.indexOf(ENTRY + kernel + "(");
    if (start < 0) {
      throw new IllegalStateException("custom.cu has no kernel " + kernel);
    }
    String end = "\n}\n";
    String entry = template.substring(start, template.indexOf(end, start) + end.length());
    return template.substring(0, template.indexOf(ENTRY))
        + COMMENT.matcher(entry).replaceAll(comment -> new FormulaPtx(program, comment).block());
  }

  /** The block has registers of its own, one for each node. */
  private String block() {
    code.append("{\n");
    emit(".reg .f# %%node<%d>", program.size());
    emit(".reg .f# %%spare");
    emit(".reg .b# %%bits");
    emit(".reg .pred %%holds");
    if (format == Precision.SINGLE) {
      for (int i = 0; i < program.coefficients().size(); i++) {
        emit("mov.f32 %s, %s", value(program.coefficients().get(i)), numbered.get(i));
      }
      program.elementPart().forEach(this::compute);
      for (int i = 0; i < program.results().size(); i++) {
        emit("mov.f32 %s, %s", results.get(i), value(program.results().get(i)));
        if (i > 0 && !program.states().get(i - 1).isSigned()) {
          keepNonNegative(results.get(i));
        }
      }
    } else {
      program.stepPart().forEach(this::compute);
      for (int i = 0; i < program.coefficients().size(); i++) {
        emit("cvt.rn.f32.f64 %s, %s", results.get(i), value(program.coefficients().get(i)));
      }
    }
    return code.append("\t}").toString();
  }

  private void compute(int index) {
    Node node = program.node(index);
    String to = value(index);
    List<String> x = node.operands().stream().map(this::value).toList();
    String operation = node.operation().name().toLowerCase(Locale.ROOT);
    switch (node.operation()) {
      case WEIGHT, LEARNING_RATE -> emit("mov.f# %s, %s", to, inputs.get(0));
      case GRADIENT, STEP -> emit("mov.f# %s, %s", to, inputs.get(1));
      case STATE ->
          emit(
              "mov.f# %s, %s",
              to,
              results.get(
                  1
                      + program.states().stream()
                          .map(StateSpec::name)
                          .toList()
                          .indexOf(node.name())));
      case SETTING ->
          emit("mov.f# %s, %s", to, numbered.get(program.settings().indexOf(node.name())));
      case ADD, SUB, MUL, SQRT -> emit("%s.rn.f# %s, %s", operation, to, String.join(", ", x));
      case NEG, ABS -> emit("%s.f# %s, %s", operation, to, x.get(0));
      case DIV -> divide(to, x.get(0), x.get(1));
      case IF_LT, IF_LE, IF_EQ -> {
        emit("setp.%s.f# %%holds, %s, %s", operation.substring("if_".length()), x.get(0), x.get(1));
        emit("selp.f# %s, %s, %s, %%holds", to, x.get(2), x.get(3));
      }
      case BITS_TO_EXPONENT -> changeBits(to, x.get(0), "shl.b#", format.mantissaBits, 0);
      case EXPONENT ->
          changeBits(to, x.get(0), "shr.u#", format.mantissaBits, format.firstWithoutFraction());
      case MANTISSA -> changeBits(to, x.get(0), "and.b#", format.mantissaMask(), 1);
      default -> throw new IllegalStateException(node.operation() + " has not been lowered");
    }
  }

  /**
   * x / y, bit for bit. Division calls a slow routine if x is zero, as it is for every unused row
   * of an embedding, so that case becomes min(|y|, 1) / y × x.
   */
  private void divide(String to, String x, String y) {
    emit("setp.eq.f# %%holds, %s, %s", x, literal(0));
    emit("abs.f# %%spare, %s", y);
    emit("min.f# %%spare, %%spare, %s", literal(1));
    emit("selp.f# %%spare, %%spare, %s, %%holds", x);
    emit("div.rn.f# %s, %%spare, %s", to, y);
    emit("@%%holds mul.rn.f# %s, %s, %s", to, to, x);
  }

  /** Mirrors {@code Element.nonNegative}. */
  private void keepNonNegative(String x) {
    emit("setp.lt.f32 %%holds, %s, %s", x, literal(0));
    emit("selp.f32 %%spare, %s, %s, %%holds", literal(Double.NaN), literal(0));
    emit("setp.lt.f32 %%holds, %s, %s", x, literal(Float.MIN_NORMAL));
    emit("selp.f32 %s, %%spare, %s, %%holds", x, x);
  }

  /** Applies an instruction to the bits of x, and then sets the bits that {@code base} has. */
  private void changeBits(String to, String x, String instruction, long operand, double base) {
    emit("mov.b# %%bits, %s", x);
    emit(instruction + " %%bits, %%bits, %d", operand);
    emit("or.b# %%bits, %%bits, %d", format.bitsOf(base));
    emit("mov.b# %s, %%bits", to);
  }

  private String value(int index) {
    Node node = program.node(index);
    return node.operation() == Operation.CONSTANT ? literal(node.number()) : "%node" + index;
  }

  private String literal(double number) {
    return (format == Precision.SINGLE ? "0f%08X" : "0d%016X").formatted(format.bitsOf(number));
  }

  /** Adds a statement, in which # stands for the format's width. */
  @SuppressWarnings("AnnotateFormatMethod") // The width is put in first.
  private void emit(String statement, Object... operands) {
    String sized = statement.replace("#", Integer.toString(format.bits));
    code.append('\t').append(String.format(Locale.ROOT, sized, operands)).append(";\n");
  }

  private static List<String> registers(String list) {
    return List.of(list.strip().split(" ", -1));
  }
}
