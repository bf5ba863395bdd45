package dev.descent.cli;

import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;

import java.io.File;
import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.stream.Stream;

/** What a command printed, and its exit status. */
public record Run(int status, String out, String err) {
  /** Runs a command in this JVM. The further arguments may hold spaces. */
  public static Run of(String words, Object... further) {
    StringWriter out = new StringWriter();
    StringWriter err = new StringWriter();
    int status =
        Main.commandLine()
            .setOut(new PrintWriter(out, true))
            .setErr(new PrintWriter(err, true))
            .execute(arguments(words, further));
    return new Run(status, out.toString(), err.toString());
  }

  /** Runs a command in a JVM that has a folder first on its class path. */
  public static Run withResourcesIn(Path folder, String words)
      throws IOException, InterruptedException {
    List<String> command =
        new ArrayList<>(
            List.of(
                System.getProperty("java.home") + "/bin/java",
                "--add-modules=jdk.incubator.vector",
                "--enable-native-access=ALL-UNNAMED",
                "--class-path="
                    + folder
                    + File.pathSeparator
                    + System.getProperty("java.class.path"),
                Main.class.getName()));
    command.addAll(List.of(arguments(words)));
    Process process = new ProcessBuilder(command).start();
    String out = new String(process.getInputStream().readAllBytes(), UTF_8);
    String err = new String(process.getErrorStream().readAllBytes(), UTF_8);
    return new Run(process.waitFor(), out, err);
  }

  public static String[] arguments(String words, Object... further) {
    return Stream.concat(Stream.of(words.split(" +")), Stream.of(further).map(String::valueOf))
        .toArray(String[]::new);
  }

  /** Asserts success, and returns the lines of the output. */
  public List<String> lines() {
    assertThat(status).as(out + err).isZero();
    return out.lines().toList();
  }

  /** Asserts a failure that is told in one line. */
  public void failsWith(int expectedStatus, String... phrases) {
    assertThat(err).startsWith("descent: ").hasLineCount(1).contains(phrases);
    assertThat(status).isEqualTo(expectedStatus);
  }
}
