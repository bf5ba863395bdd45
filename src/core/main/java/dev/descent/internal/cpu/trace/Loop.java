package dev.descent.internal.cpu.trace;

import static dev.descent.internal.cpu.trace.Code.describe;
import static java.lang.constant.ConstantDescs.CD_Object;
import static java.lang.constant.ConstantDescs.CD_int;
import static java.lang.constant.ConstantDescs.CD_long;
import static java.lang.constant.ConstantDescs.INIT_NAME;
import static java.lang.constant.ConstantDescs.MTD_void;

import java.lang.classfile.ClassFile;
import java.lang.classfile.CodeBuilder;
import java.lang.classfile.Label;
import java.lang.classfile.Opcode;
import java.lang.classfile.TypeKind;
import java.lang.constant.ClassDesc;
import java.lang.constant.MethodTypeDesc;
import java.lang.invoke.MethodHandles;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

/**
 * The statements of a {@link Kernel}'s method, before and inside its one loop. No vector is carried
 * between iterations: in a long loop the JIT sometimes boxes such a variable, at a third of the
 * speed.
 */
final class Loop {
  static final Code OPERANDS = Code.local(Operands.class, 1);
  static final Code START = Code.local(long.class, 2);
  static final Code GRADIENT_START = Code.local(long.class, 4);
  static final Code SCRATCH = Code.local(long.class, 7);
  private static final int COUNT_SLOT = 6;
  static final Code COUNT = Code.local(int.class, COUNT_SLOT);
  private static final int INDEX_SLOT = 9;
  private static final int RESULT_SLOT = 10;

  /**
   * The loop's variable, from 0. The mask changes nothing, but lets the JIT drop the range checks
   * of addresses before it builds a nest of loops around them. It drops the mask later.
   */
  static final Code INDEX =
      Code.local(int.class, INDEX_SLOT).with(Code.of(Integer.MAX_VALUE), CodeBuilder::iand);

  /**
   * Kernels by their bytecode. Settings are data, not code, so this stays small, and a new
   * optimizer finds its loop already compiled.
   */
  private static final Map<ByteBuffer, Kernel> KERNELS = new ConcurrentHashMap<>();

  /** A statement, with the slot of the variable that it defines, or {@link #NO_SLOT}. */
  private record Statement(Code code, int slot) {}

  private static final int NO_SLOT = -1;

  private final List<Statement> before = new ArrayList<>();
  private final List<Statement> inside = new ArrayList<>();
  private int nextSlot = RESULT_SLOT + 1;

  /** Evaluates an expression once, before the loop, and returns its variable. */
  Code once(Code value) {
    return define(before, value);
  }

  /** Evaluates an expression in each iteration, and returns its variable. */
  Code each(Code value) {
    return define(inside, value);
  }

  /** Runs a call that returns nothing in each iteration. */
  void run(Code statement) {
    inside.add(new Statement(statement, NO_SLOT));
  }

  /** Runs a call that returns nothing before the loop. */
  void runOnce(Code statement) {
    before.add(new Statement(statement, NO_SLOT));
  }

  /** Adds to the kernel's result in each iteration. */
  void addToResult(Code count) {
    run(Code.local(int.class, RESULT_SLOT).with(count, CodeBuilder::iadd).storeIn(RESULT_SLOT));
  }

  /** Returns from the kernel if a condition holds, with the number of elements not yet done. */
  void stopIf(Code condition) {
    run(
        condition.then(
            void.class,
            code ->
                code.ifThen(exit -> exit.iload(COUNT_SLOT).iload(INDEX_SLOT).isub().ireturn())));
  }

  /** Returns the kernel. Profilers show {@code name}. */
  Kernel compile(String name, int stride) {
    MethodTypeDesc run =
        MethodTypeDesc.of(CD_int, describe(Operands.class), CD_long, CD_long, CD_int, CD_long);
    byte[] bytes =
        ClassFile.of()
            .build(
                ClassDesc.of(Loop.class.getPackageName(), name),
                type ->
                    type.withInterfaceSymbols(describe(Kernel.class))
                        .withMethodBody(INIT_NAME, MTD_void, 0, Loop::emitConstructor)
                        .withMethodBody("run", run, ClassFile.ACC_PUBLIC, c -> emit(c, stride)));
    return KERNELS.computeIfAbsent(ByteBuffer.wrap(bytes), _ -> load(bytes));
  }

  private Code define(List<Statement> section, Code value) {
    List<Code> variables = new ArrayList<>();
    for (int part = 0; part < value.parts().size(); part++) {
      section.add(new Statement(value.part(part).storeIn(nextSlot), nextSlot));
      variables.add(Code.local(value.type(), nextSlot));
      nextSlot += TypeKind.from(value.type()).slotSize();
    }
    return Code.ofParts(variables);
  }

  private void emit(CodeBuilder code, int stride) {
    Set<Integer> read = new HashSet<>();
    List<Code> body = needed(inside, read);
    // Empty warm-up calls return here, and so stay out of the loop's profile.
    code.iload(COUNT_SLOT).ifThen(Opcode.IFEQ, exit -> exit.iconst_0().ireturn());
    needed(before, read).forEach(statement -> statement.emit(code));
    code.iconst_0().istore(RESULT_SLOT).iconst_0().istore(INDEX_SLOT);
    Label end = code.newLabel();
    Label top = code.newBoundLabel();
    code.iload(INDEX_SLOT).iload(COUNT_SLOT).if_icmpge(end);
    body.forEach(statement -> statement.emit(code));
    code.iinc(INDEX_SLOT, stride).goto_(top).labelBinding(end);
    code.iload(RESULT_SLOT).ireturn();
  }

  /** Leaves out the variables that nothing reads, which the JIT would first inline in full. */
  private static List<Code> needed(List<Statement> statements, Set<Integer> readLater) {
    List<Code> kept = new ArrayList<>();
    for (Statement statement : statements.reversed()) {
      if (statement.slot == NO_SLOT || readLater.contains(statement.slot)) {
        kept.add(statement.code);
        readLater.addAll(statement.code.reads());
      }
    }
    return kept.reversed();
  }

  private static void emitConstructor(CodeBuilder code) {
    code.aload(0).invokespecial(CD_Object, INIT_NAME, MTD_void).return_();
  }

  private static Kernel load(byte[] bytes) {
    try {
      Class<?> type = MethodHandles.lookup().defineHiddenClass(bytes, true).lookupClass();
      return (Kernel) type.getDeclaredConstructor().newInstance();
    } catch (ReflectiveOperationException e) {
      throw new LinkageError("Cannot load a generated kernel", e);
    }
  }
}
