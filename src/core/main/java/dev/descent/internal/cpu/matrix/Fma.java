package dev.descent.internal.cpu.matrix;

import com.sun.management.HotSpotDiagnosticMXBean;
import java.lang.management.ManagementFactory;

/** Whether to use fused multiply-add. Without the instruction it is hundreds of times slower. */
public final class Fma {
  public static final boolean IS_FAST = ask();

  private Fma() {}

  private static boolean ask() {
    try {
      HotSpotDiagnosticMXBean vm =
          ManagementFactory.getPlatformMXBean(HotSpotDiagnosticMXBean.class);
      return Boolean.parseBoolean(vm.getVMOption("UseFMA").getValue());
    } catch (RuntimeException | LinkageError e) {
      return false; // Another JVM, or one without the management module.
    }
  }
}
