package dev.descent.distributed;

import org.bytedeco.javacpp.Pointer;

/**
 * JavaCPP fails every allocation once the whole process uses four times its Java heap. An
 * optimizer's state is off the heap and soon passes that. JavaCPP reads its limit once, at its
 * first use.
 */
final class JavaCppLimit {
  private static final String PROPERTY = "org.bytedeco.javacpp.maxPhysicalBytes";

  private JavaCppLimit() {}

  /** Lifts the limit, unless the user has set one or JavaCPP is already in use. */
  static void lift() {
    System.getProperties().putIfAbsent(PROPERTY, "0");
  }

  /** Throws an error that names the flag if the process is beyond the limit. */
  static void check() {
    long limit;
    try {
      limit = Pointer.maxPhysicalBytes();
    } catch (NoClassDefFoundError _) {
      return; // A lone worker runs without JavaCPP.
    }
    long used = limit > 0 ? Pointer.physicalBytes() : 0;
    if (limit > 0 && used > limit) {
      throw new OutOfMemoryError(
          "With the optimizer's state the process uses %s, and JavaCPP allows it %s, by default four times -Xmx. Start Java with -D%s=0 to lift that limit"
              .formatted(Pointer.formatBytes(used), Pointer.formatBytes(limit), PROPERTY));
    }
  }
}
