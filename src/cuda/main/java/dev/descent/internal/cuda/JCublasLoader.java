package dev.descent.internal.cuda;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import dev.descent.DeviceException;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/**
 * Loads a copy of JCublas that only Descent uses, so that the application's own stays as it is.
 *
 * <p>JCublas's JNI library is linked to {@code libcublas.so.12}. The routines that we call are the
 * same in version 13, so on a host with that version our copy is linked to it instead.
 */
final class JCublasLoader extends ClassLoader {
  static final String CLASS_NAME = "jcuda.jcublas.JCublas2";
  static final String LINKED_LIBRARY = "libcublas.so.12";

  private final String library;

  /** Takes the name of the cuBLAS library, which must already be loaded. */
  JCublasLoader(String library) {
    super("descent-jcublas", JCublasLoader.class.getClassLoader());
    this.library = library;
  }

  /** A JNI library belongs to the loader of the class that loads it, which is {@code LibUtils}. */
  @Override
  protected synchronized Class<?> loadClass(String name, boolean resolve)
      throws ClassNotFoundException {
    if (!name.equals(CLASS_NAME) && !name.startsWith("jcuda.LibUtils")) {
      return super.loadClass(name, resolve);
    }
    Class<?> loaded = findLoadedClass(name);
    if (loaded != null) {
      return loaded;
    }
    byte[] code = read(name.replace('.', '/') + ".class");
    return defineClass(name, code, 0, code.length);
  }

  /** {@code LibUtils} reads the JNI library through this. */
  @Override
  public InputStream getResourceAsStream(String name) {
    return name.endsWith(".so") && !library.equals(LINKED_LIBRARY)
        ? new ByteArrayInputStream(relink(read(name)))
        : super.getResourceAsStream(name);
  }

  /**
   * Does what {@code patchelf --replace-needed} would. The library's name also names the version of
   * its symbols, and ELF keeps a hash of that.
   */
  private byte[] relink(byte[] elf) {
    String bytes = new String(elf, ISO_8859_1);
    bytes = replaceOnce(bytes, '\0' + LINKED_LIBRARY + '\0', '\0' + library + '\0');
    return replaceOnce(bytes, elfHash(LINKED_LIBRARY), elfHash(library)).getBytes(ISO_8859_1);
  }

  private String replaceOnce(String bytes, String old, String replacement) {
    if (!bytes.contains(old) || bytes.indexOf(old) != bytes.lastIndexOf(old)) {
      throw new DeviceException("Descent needs JCublas 12.6.0 to use " + library);
    }
    return bytes.replace(old, replacement);
  }

  private static String elfHash(String name) {
    int hash = 0;
    for (byte letter : name.getBytes(ISO_8859_1)) {
      hash = (hash << 4) + letter;
      hash = (hash ^ ((hash >>> 24) & 0xf0)) & 0x0fffffff;
    }
    byte[] bytes = ByteBuffer.allocate(4).order(ByteOrder.LITTLE_ENDIAN).putInt(hash).array();
    return new String(bytes, ISO_8859_1);
  }

  private byte[] read(String name) {
    try (InputStream in = super.getResourceAsStream(name)) {
      if (in == null) {
        throw new DeviceException("JCublas's " + name + " is not on the class path");
      }
      return in.readAllBytes();
    } catch (IOException e) {
      throw new DeviceException("Cannot read " + name + " from its jar", e);
    }
  }
}
