package dev.descent.internal.cuda;

import dev.descent.DeviceException;
import java.io.File;
import java.io.IOException;
import java.lang.reflect.Method;
import java.nio.file.DirectoryStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;
import org.jspecify.annotations.Nullable;

/** Finds cuBLAS, and calls it through Descent's own copy of JCublas. */
final class CublasLibrary {
  private static final List<String> NAMES =
      List.of(JCublasLoader.LINKED_LIBRARY, "libcublas.so.13");

  /** Where toolkits, conda and NVIDIA's Python packages keep cuBLAS, below their prefix. */
  private static final List<String> FOLDERS =
      List.of("lib64", "lib", "{lib,lib64}/python3*/*-packages/nvidia/{cublas,cu13}/lib");

  private static @Nullable CublasLibrary loaded;

  private final Class<?> jcublas;
  private final Map<String, Method> routines = new ConcurrentHashMap<>();

  private CublasLibrary(String name) {
    jcublas = Natives.initialize(JCublasLoader.CLASS_NAME, new JCublasLoader(name));
  }

  static synchronized CublasLibrary load() {
    if (loaded == null) {
      loaded = new CublasLibrary(find());
    }
    return loaded;
  }

  /** Calls the method of {@code JCublas2} with a name, and returns its status. */
  int call(String routine, Object... arguments) {
    try {
      return (int) routines.computeIfAbsent(routine, this::method).invoke(null, arguments);
    } catch (ReflectiveOperationException e) {
      throw new DeviceException("Cannot call " + routine, e);
    }
  }

  private Method method(String routine) {
    return Arrays.stream(jcublas.getMethods())
        .filter(m -> m.getName().equals(routine))
        .findFirst()
        .orElseThrow();
  }

  /**
   * Loads cuBLAS and returns its name. A process can load only one library of each name. So it
   * prefers one that is already loaded, then the system loader's choice, and only then searches
   * folders.
   */
  private static String find() {
    Set<String> mapped = Natives.mappedFiles();
    return NAMES.stream()
        .sorted(Comparator.comparing(name -> mapped.stream().noneMatch(f -> f.startsWith(name))))
        .filter(name -> Natives.library(name).isPresent())
        .findFirst()
        .or(() -> NAMES.stream().filter(CublasLibrary::loadFromPrefixes).findFirst())
        .orElseThrow(
            () ->
                new DeviceException(
                    "Matrix products on CUDA need cuBLAS 12 or 13, and neither was found."
                        + " Put its folder on LD_LIBRARY_PATH, or set CUDA_HOME"));
  }

  private static boolean loadFromPrefixes(String name) {
    return prefixes()
        .flatMap(prefix -> FOLDERS.stream().flatMap(f -> matches(prefix, f + "/" + name)))
        .anyMatch(file -> Natives.library(file.toString()).isPresent());
  }

  /** Returns the named environments, then those on the PATH, then the usual places. */
  private static Stream<Path> prefixes() {
    Stream<Path> named =
        Stream.of("CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX")
            .map(System::getenv)
            .filter(Objects::nonNull)
            .map(Path::of);
    Stream<Path> onPath =
        Stream.of(System.getenv().getOrDefault("PATH", "").split(File.pathSeparator, -1))
            .map(bin -> Path.of(bin).resolveSibling(""));
    Stream<Path> usual =
        Stream.concat(
            matches(Path.of("/usr/local"), "cuda*"),
            Stream.of(Path.of(System.getProperty("user.home"), ".local")));
    // A relative entry would load code from whatever the working directory is.
    return Stream.of(named, onPath, usual).flatMap(s -> s).filter(Path::isAbsolute).distinct();
  }

  /** Returns the paths below a folder that match a glob, in descending order. */
  private static Stream<Path> matches(Path folder, String glob) {
    String[] parts = glob.split("/", 2);
    List<Path> found = new ArrayList<>();
    try (DirectoryStream<Path> entries = Files.newDirectoryStream(folder, parts[0])) {
      entries.forEach(found::add);
    } catch (IOException absent) {
      return Stream.empty();
    }
    found.sort(Comparator.reverseOrder());
    return parts.length == 1 ? found.stream() : found.stream().flatMap(f -> matches(f, parts[1]));
  }
}
