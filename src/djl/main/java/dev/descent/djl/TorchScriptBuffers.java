package dev.descent.djl;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_BOOLEAN;
import static java.lang.foreign.ValueLayout.JAVA_BYTE;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;
import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.EnumMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.BiConsumer;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/**
 * Finds a TorchScript module's buffers: its tensor attributes that are not parameters. Neither DJL
 * nor libtorch's C interface lists them, so this calls the C++ functions, by the names that they
 * have in a build for Linux. The names fix the types of the arguments.
 */
final class TorchScriptBuffers {
  private static final String STRING = "RKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE";
  private static final Pattern SECTION = Pattern.compile("( +)(parameters|attributes|methods) \\{");

  /** A tensor's value is printed as three dots, and a submodule's as its type and address. */
  private static final Pattern TENSOR_OR_OBJECT =
      Pattern.compile("([^=]+) = (\\.\\.\\.|<\\S+ object at 0x\\p{XDigit}+>)");

  /**
   * Room for a {@code std::string}, which is a pointer, a length and a capacity, or for an {@code
   * IValue}, which is a payload and a tag. Like both of them, it is returned through memory.
   */
  private static final MemoryLayout OBJECT =
      MemoryLayout.structLayout(JAVA_LONG, JAVA_LONG, JAVA_LONG, JAVA_LONG);

  private static final int TENSOR_TAG = 1;

  private enum Function {
    DUMP_TO_STRING,
    DELETE,
    GET_ATTRIBUTE,
    SET_ATTRIBUTE,
    IS_MODULE
  }

  private static final Map<Function, MethodHandle> FUNCTIONS = new EnumMap<>(Function.class);

  static {
    link(
        Function.DUMP_TO_STRING,
        "_ZNK5torch3jit6Module11dump_to_strB5cxx11Ebbb",
        FunctionDescriptor.of(OBJECT, JAVA_LONG, JAVA_BOOLEAN, JAVA_BOOLEAN, JAVA_BOOLEAN));
    link(Function.DELETE, "_ZdlPv", FunctionDescriptor.ofVoid(JAVA_LONG));
    link(
        Function.GET_ATTRIBUTE,
        "_ZNK3c106ivalue6Object7getAttrE" + STRING,
        FunctionDescriptor.of(OBJECT, JAVA_LONG, ADDRESS));
    link(
        Function.SET_ATTRIBUTE,
        "_ZN3c106ivalue6Object7setAttrE" + STRING + "NS_6IValueE",
        FunctionDescriptor.ofVoid(JAVA_LONG, ADDRESS, ADDRESS));
    link(
        Function.IS_MODULE,
        "_ZNK3c106IValue8isModuleEv",
        FunctionDescriptor.of(JAVA_BOOLEAN, ADDRESS));
  }

  private final Arena arena;
  private final BiConsumer<String, TorchTensor> visitor;

  /** For each module in depth-first order, the names of its parameters and then its attributes. */
  private final Deque<List<String>> names = new ArrayDeque<>();

  private TorchScriptBuffers(Arena arena, BiConsumer<String, TorchTensor> visitor) {
    this.arena = arena;
    this.visitor = visitor;
  }

  /**
   * Gives a visitor each buffer's dotted name, and a reference to it that the visitor must close.
   *
   * @param module DJL's handle, which is the address of a {@code torch::jit::Module}
   * @throws IllegalArgumentException if the buffers cannot be reached
   */
  static void forEach(long module, BiConsumer<String, TorchTensor> visitor) {
    if (FUNCTIONS.size() < Function.values().length) {
      throw refuse("this build of libtorch does not export the functions that list them");
    }
    try (Arena arena = Arena.ofConfined()) {
      TorchScriptBuffers buffers = new TorchScriptBuffers(arena, visitor);
      buffers.readNames(buffers.dump(module));
      if (buffers.names.isEmpty()) {
        throw refuse("this libtorch prints a module in an unknown form");
      }
      buffers.visit(LibTorch.read(module, 1)[0], ""); // A module starts with its object.
    }
  }

  /** Returns the module's printed form, with no tensor values and no code. */
  private String dump(long module) {
    var text = (MemorySegment) call(Function.DUMP_TO_STRING, arena, module, false, false, false);
    long characters = text.getAtIndex(JAVA_LONG, 0); // On the heap, as the text is never short.
    byte[] bytes =
        MemorySegment.ofAddress(characters)
            .reinterpret(text.getAtIndex(JAVA_LONG, 1))
            .toArray(JAVA_BYTE);
    call(Function.DELETE, characters);
    return new String(bytes, UTF_8);
  }

  private void readNames(String dump) {
    String indent = null; // Of the entries, while in a list of parameters or attributes.
    for (String line : dump.lines().toList()) {
      Matcher section = SECTION.matcher(line);
      if (section.matches()) {
        indent = section.group(2).equals("methods") ? null : section.group(1) + "  ";
        if (indent != null) {
          names.add(new ArrayList<>());
        }
      } else if (indent != null && line.startsWith(indent)) {
        Matcher entry = TENSOR_OR_OBJECT.matcher(line.substring(indent.length()));
        if (entry.matches()) {
          names.getLast().add(entry.group(1));
        }
      }
    }
  }

  private void visit(long object, String prefix) {
    List<String> parameters = names.remove();
    for (String name : names.remove()) {
      MemorySegment key = string(name);
      var value = (MemorySegment) call(Function.GET_ATTRIBUTE, arena, object, key);
      try {
        if ((boolean) call(Function.IS_MODULE, value)) {
          visit(value.get(JAVA_LONG, 0), prefix + name + ".");
        } else if (value.get(JAVA_INT, Long.BYTES) == TENSOR_TAG && !parameters.contains(name)) {
          visitor.accept(prefix + name, TorchTensor.of(value.address()));
        }
      } finally {
        // An IValue's destructor is not exported. Moving it back releases one reference instead.
        call(Function.SET_ATTRIBUTE, object, key, value);
      }
    }
  }

  /** Returns a {@code std::string} that is only to be read. */
  private MemorySegment string(String text) {
    MemorySegment characters = arena.allocateFrom(text);
    long length = characters.byteSize() - 1;
    return arena.allocateFrom(JAVA_LONG, characters.address(), length, length, 0);
  }

  private static Object call(Function function, Object... arguments) {
    try {
      return Objects.requireNonNull(FUNCTIONS.get(function)).invokeWithArguments(arguments);
    } catch (Throwable e) {
      throw LibTorch.unreachable(e);
    }
  }

  private static void link(Function function, String symbol, FunctionDescriptor signature) {
    LibTorch.CPU
        .find(symbol)
        .ifPresent(
            code -> FUNCTIONS.put(function, Linker.nativeLinker().downcallHandle(code, signature)));
  }

  private static IllegalArgumentException refuse(String cause) {
    return new IllegalArgumentException(
        "A TorchScript block's buffers cannot be reached: %s. Use model.save with saveState"
            .formatted(cause));
  }
}
