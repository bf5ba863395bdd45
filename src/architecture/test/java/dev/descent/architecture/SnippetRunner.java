package dev.descent.architecture;

import java.io.IOException;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.stream.Stream;

/** Runs the manual's code for {@link SnippetTest}, in a process of its own. */
final class SnippetRunner {
  private SnippetRunner() {}

  /**
   * Calls the main method of each class that has one, and each public method of the others on a new
   * instance. Each call starts with an empty folder.
   *
   * @param args the working folder, which must be a temporary one, and then the classes' names
   */
  public static void main(String[] args) throws IOException, ReflectiveOperationException {
    int failures = 0;
    for (String name : Arrays.asList(args).subList(1, args.length)) {
      Class<?> type = Class.forName(name);
      for (Method method : methodsToRun(type)) {
        try {
          if (Modifier.isStatic(method.getModifiers())) {
            method.invoke(null, (Object) new String[0]);
          } else {
            method.invoke(type.getConstructor().newInstance());
          }
        } catch (InvocationTargetException e) {
          System.err.println(type.getSimpleName() + "." + method.getName() + " failed:");
          e.getCause().printStackTrace(System.err);
          failures++;
        }
        deleteContents(Path.of(args[0]));
      }
    }
    System.exit(Math.min(failures, 1));
  }

  private static List<Method> methodsToRun(Class<?> type) {
    List<Method> methods =
        Stream.of(type.getDeclaredMethods())
            .filter(method -> Modifier.isPublic(method.getModifiers()))
            .sorted(Comparator.comparing(Method::getName))
            .toList();
    List<Method> main = methods.stream().filter(method -> method.getName().equals("main")).toList();
    return main.isEmpty() ? methods : main;
  }

  private static void deleteContents(Path folder) throws IOException {
    try (Stream<Path> files = Files.walk(folder)) {
      for (Path file : files.skip(1).sorted(Comparator.reverseOrder()).toList()) {
        Files.delete(file);
      }
    }
  }
}
