package dev.descent.internal.cuda;

import static java.nio.charset.StandardCharsets.ISO_8859_1;

import dev.descent.DeviceException;
import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.lang.foreign.Arena;
import java.lang.foreign.SymbolLookup;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Optional;
import java.util.Set;
import java.util.function.Function;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import jcuda.JCudaVersion;
import jcuda.LibUtils;
import org.jspecify.annotations.Nullable;

/** Reads the compiled code in the jars, and loads native libraries. */
final class Natives {
  private static final String TEMPORARY_FOLDER = "java.io.tmpdir";

  private Natives() {}

  /** Returns a file that the native build put in the jar. */
  static Optional<byte[]> resource(String name) {
    return resource(Natives.class, name);
  }

  /** Reads a file from the folder {@code native} beside a class. */
  static Optional<byte[]> resource(Class<?> owner, String name) {
    try (InputStream in = owner.getResourceAsStream("native/" + name)) {
      return in == null ? Optional.empty() : Optional.of(in.readAllBytes());
    } catch (IOException e) {
      throw new DeviceException("Cannot read " + name + " from its jar", e);
    }
  }

  /** Loads a library permanently, by its path or by a name on the loader's path. */
  static Optional<SymbolLookup> library(String name) {
    try {
      return Optional.of(SymbolLookup.libraryLookup(name, Arena.global()));
    } catch (IllegalArgumentException absent) {
      return Optional.empty();
    }
  }

  /** Returns the names of the files that this process has mapped, its libraries among them. */
  static Set<String> mappedFiles() {
    try (Stream<String> lines = Files.lines(Path.of("/proc/self/maps"), ISO_8859_1)) {
      return lines
          .map(line -> line.substring(line.lastIndexOf('/') + 1))
          .collect(Collectors.toSet());
    } catch (IOException noProcFolder) {
      return Set.of();
    }
  }

  /**
   * Initializes a JCuda class, which unpacks and loads its JNI library. JCuda would load any file
   * of that name that another user had left in the temporary folder. So during the call, {@code
   * java.io.tmpdir} names a private folder.
   *
   * @param libraries the JNI libraries to unpack there first. On the module path JCuda cannot read
   *     them itself, since they are in another jar
   */
  static synchronized Class<?> initialize(
      String className, @Nullable ClassLoader loader, String... libraries) {
    String shared = System.getProperty(TEMPORARY_FOLDER);
    try {
      return inPrivateFolder(
          folder -> {
            System.setProperty(TEMPORARY_FOLDER, folder.toString());
            try {
              for (String library : libraries) {
                unpack(library, folder);
              }
              return Class.forName(className, true, loader);
            } catch (ClassNotFoundException | IOException | LinkageError e) {
              throw new DeviceException(
                  ("CUDA is not available: cannot load %s. It needs JCuda's linux-x86_64 natives on"
                          + " the class path, and a java.io.tmpdir (%s) that allows executables")
                      .formatted(className, shared),
                  e);
            }
          });
    } finally {
      System.setProperty(TEMPORARY_FOLDER, shared);
    }
  }

  /** Leaves a library that is in no jar to JCuda, which also searches {@code java.library.path}. */
  private static void unpack(String library, Path folder) throws IOException {
    String file =
        System.mapLibraryName(
            LibUtils.createPlatformLibraryName(library + "-" + JCudaVersion.get()));
    try (InputStream in = LibUtils.class.getClassLoader().getResourceAsStream("lib/" + file)) {
      if (in != null) {
        Files.copy(in, folder.resolve(file));
      }
    }
  }

  /** Makes a folder that only this user can write, and afterwards deletes the libraries in it. */
  private static <T> T inPrivateFolder(Function<Path, T> load) {
    try {
      Path folder = Files.createTempDirectory("descent-");
      try {
        return load.apply(folder);
      } finally {
        try (Stream<Path> files = Files.list(folder)) {
          files.filter(f -> f.toString().endsWith(".so")).map(Path::toFile).forEach(File::delete);
        }
        // This fails, as it should, if another thread has meanwhile created a temporary file there.
        var _ = folder.toFile().delete();
      }
    } catch (IOException e) {
      throw new DeviceException("CUDA is not available: cannot write to java.io.tmpdir: " + e, e);
    }
  }
}
