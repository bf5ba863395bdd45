package dev.descent.internal.cuda;

import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemoryLayout;
import java.lang.foreign.MemorySegment;
import java.util.Optional;

/** The counters and settings of the emulated driver. They are global to the process. */
public final class Emulator {
  private static final String VALUES = "descent_emulator_values";

  /** The fields of {@code Values} in {@code emulator.h}, in its order. */
  public enum Value {
    /** Kernels, cuBLAS calls and graph replays queued, captured ones included. */
    LAUNCHES,
    /** Copies and fills queued. */
    COPIES,
    /** Calls that made the host wait for the device. */
    WAITS,
    /** Allocations of device or pinned memory. */
    ALLOCATIONS,
    LIVE_BYTES,
    LIVE_HOST_BYTES,
    /** Streams, events and graphs. */
    LIVE_HANDLES,
    MODULE_LOADS,
    /** A setting: the device's total memory. */
    MEMORY_LIMIT,
    /** A setting: 12060 is CUDA 12.6. */
    DRIVER_VERSION,
    /** A setting: how many devices there are. */
    DEVICES,
    /** A setting: allocations look mapped in pieces of this size, as expandable segments do. */
    MAPPING_BYTES,
    /** A setting: the code with which loading a module fails. */
    MODULE_ERROR,
    /** A setting: how much host memory can be pinned. */
    HOST_MEMORY_LIMIT,
    /** A setting: the seed of the order in which blocks and threads run. */
    ORDER_SEED,
    /**
     * A setting: 16-bit products sum so many terms at once, as tensor cores do. With 0 they sum in
     * IEEE fp32.
     */
    TENSOR_CORE_TERMS,
    /** A setting: with 1, the first NCCL call of each kind never reaches the other ranks. */
    NCCL_HANGS;

    @SuppressWarnings("EnumOrdinal") // The order mirrors a C struct.
    private MemorySegment cell() {
      MemorySegment all = (MemorySegment) invoke(VALUES, ADDRESS);
      return all.reinterpret(values().length * 8L).asSlice(ordinal() * 8L);
    }
  }

  /** What the host asked of the driver. */
  public record Counts(long launches, long copies, long waits, long allocations) {}

  /** Restores every setting when it closes. */
  public interface Setting extends AutoCloseable {
    @Override
    void close();
  }

  private Emulator() {}

  /** Returns whether this process's CUDA driver is the emulator. */
  public static boolean isActive() {
    return symbol(VALUES).isPresent();
  }

  public static long get(Value value) {
    return value.cell().get(JAVA_LONG, 0);
  }

  /** Changes a setting, for use in try-with-resources. */
  public static Setting set(Value setting, long value) {
    setting.cell().set(JAVA_LONG, 0, value);
    return () -> invoke("descent_emulator_restore_settings", JAVA_INT);
  }

  /** Leaves room for only so many more bytes of device memory. */
  public static Setting leaveFree(long bytes) {
    return set(Value.MEMORY_LIMIT, liveBytes() + bytes);
  }

  public static long liveBytes() {
    return get(Value.LIVE_BYTES);
  }

  /** Runs some code, and returns what it asked of the driver. */
  public static Counts count(Runnable code) {
    Counts before = since(new Counts(0, 0, 0, 0));
    code.run();
    return since(before);
  }

  /** Runs all queued work, as a GPU would in time, without counting a wait. */
  public static void catchUp() {
    invoke("descent_emulator_run", JAVA_INT);
  }

  private static Counts since(Counts before) {
    return new Counts(
        get(Value.LAUNCHES) - before.launches(),
        get(Value.COPIES) - before.copies(),
        get(Value.WAITS) - before.waits(),
        get(Value.ALLOCATIONS) - before.allocations());
  }

  private static Optional<MemorySegment> symbol(String name) {
    return Natives.library("libcuda.so.1").flatMap(driver -> driver.find(name));
  }

  private static Object invoke(String name, MemoryLayout result) {
    MemorySegment function =
        symbol(name).orElseThrow(() -> new IllegalStateException("The driver is not the emulator"));
    try {
      return Linker.nativeLinker().downcallHandle(function, FunctionDescriptor.of(result)).invoke();
    } catch (Throwable e) {
      throw new IllegalStateException(e);
    }
  }
}
