package dev.descent.internal.cpu.trace;

import java.lang.classfile.CodeBuilder;
import java.lang.classfile.Opcode;
import java.lang.classfile.TypeKind;
import java.lang.constant.ClassDesc;
import java.lang.constant.ConstantDesc;
import java.lang.constant.MethodTypeDesc;
import java.lang.reflect.Field;
import java.util.Arrays;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import java.util.function.Consumer;
import java.util.stream.IntStream;

/**
 * A Java expression as bytecode, which leaves a value of {@code type} on the stack.
 *
 * @param parts one, or two where a {@linkplain Trace#paired paired} loop has one value for its even
 *     elements and another for its odd ones. An operation on a pair applies to each part
 * @param reads the slots of the variables that it reads
 */
record Code(Class<?> type, List<Consumer<CodeBuilder>> parts, Set<Integer> reads) {
  private Code(Class<?> type, Consumer<CodeBuilder> emit) {
    this(type, List.of(emit), Set.of());
  }

  /** Joins expressions of one part each. */
  static Code ofParts(List<Code> parts) {
    return new Code(
        parts.getFirst().type, parts.stream().map(part -> part.emitter(0)).toList(), readBy(parts));
  }

  static Code local(Class<?> type, int slot) {
    return new Code(type, List.of(code -> code.loadLocal(TypeKind.from(type), slot)), Set.of(slot));
  }

  static Code of(int value) {
    return constant(int.class, value);
  }

  static Code of(long value) {
    return constant(long.class, value);
  }

  static Code of(float value) {
    return constant(float.class, value);
  }

  static Code staticField(Class<?> owner, String name) {
    Class<?> type = field(owner, name).getType();
    return new Code(type, code -> code.getstatic(describe(owner), name, describe(type)));
  }

  /** Calls the static method whose parameters have exactly the arguments' types. */
  static Code callStatic(Class<?> owner, Class<?> result, String name, Code... arguments) {
    return invoke(Opcode.INVOKESTATIC, owner, result, name, arguments);
  }

  /** Calls the method whose parameters have exactly the arguments' types. */
  Code call(Class<?> result, String name, Code... arguments) {
    Opcode opcode = type.isInterface() ? Opcode.INVOKEINTERFACE : Opcode.INVOKEVIRTUAL;
    return then(result, invoke(opcode, type, result, name, arguments));
  }

  Code field(String name) {
    Class<?> fieldType = field(type, name).getType();
    return then(fieldType, code -> code.getfield(describe(type), name, describe(fieldType)));
  }

  Code element(Code index) {
    Class<?> element = type.componentType();
    return then(element, index).then(element, code -> code.arrayLoad(TypeKind.from(element)));
  }

  /** Applies an instruction such as {@code CodeBuilder::ladd}. */
  Code with(Code right, Consumer<CodeBuilder> operator) {
    return then(type, right).then(type, operator);
  }

  Code toLong() {
    return then(long.class, CodeBuilder::i2l);
  }

  Code toInt() {
    return then(int.class, CodeBuilder::l2i);
  }

  /** Returns the same value as one of its supertypes, to match a parameter. */
  Code as(Class<?> supertype) {
    return new Code(supertype, parts, reads);
  }

  Code cast(Class<?> subtype) {
    return then(subtype, code -> code.checkcast(describe(subtype)));
  }

  Code part(int index) {
    return new Code(type, List.of(emitter(index)), reads);
  }

  /** Emits the parts in order. */
  void emit(CodeBuilder code) {
    parts.forEach(part -> part.accept(code));
  }

  Code storeIn(int slot) {
    return then(void.class, code -> code.storeLocal(TypeKind.from(type), slot));
  }

  static ClassDesc describe(Class<?> type) {
    return type.describeConstable().orElseThrow();
  }

  Code then(Class<?> result, Consumer<CodeBuilder> more) {
    return then(result, new Code(result, more));
  }

  private Code then(Class<?> result, Code more) {
    return new Code(
        result,
        IntStream.range(0, Math.max(parts.size(), more.parts.size()))
            .mapToObj(i -> emitter(i).andThen(more.emitter(i)))
            .toList(),
        readBy(List.of(this, more)));
  }

  private static Set<Integer> readBy(List<Code> codes) {
    Set<Integer> all = new HashSet<>();
    codes.forEach(code -> all.addAll(code.reads));
    return all;
  }

  private Consumer<CodeBuilder> emitter(int part) {
    return parts.get(parts.size() == 1 ? 0 : part);
  }

  private static Code constant(Class<?> type, ConstantDesc value) {
    return new Code(type, code -> code.loadConstant(value));
  }

  private static Code invoke(
      Opcode opcode, Class<?> owner, Class<?> result, String name, Code... arguments) {
    MethodTypeDesc signature =
        MethodTypeDesc.of(
            describe(result), Arrays.stream(arguments).map(a -> describe(a.type)).toList());
    Code pushed = new Code(void.class, _ -> {});
    for (Code argument : arguments) {
      pushed = pushed.then(void.class, argument);
    }
    return pushed.then(
        result, code -> code.invoke(opcode, describe(owner), name, signature, owner.isInterface()));
  }

  private static Field field(Class<?> owner, String name) {
    try {
      return owner.getDeclaredField(name);
    } catch (NoSuchFieldException e) {
      throw new LinkageError(owner + " has no field " + name, e);
    }
  }
}
