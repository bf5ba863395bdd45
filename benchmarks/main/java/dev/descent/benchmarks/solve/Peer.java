package dev.descent.benchmarks.solve;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** A Python script that prints one line for each result: a name, a tab, and numbers. */
record Peer(Path script) {
  /** Returns the results by name, or none if the script fails, which it then says itself. */
  Map<String, double[]> run(String... arguments) throws IOException, InterruptedException {
    Process process = start(arguments);
    Map<String, double[]> results = new HashMap<>();
    for (String line : process.inputReader(StandardCharsets.UTF_8).readAllLines()) {
      String[] parts = line.split("\t", 2);
      results.put(
          parts[0], Arrays.stream(parts[1].split(" ")).mapToDouble(Double::parseDouble).toArray());
    }
    if (process.waitFor() != 0) {
      System.err.println("The peer failed. Set PYTHON to an interpreter with SciPy and PyTorch.");
    }
    return results;
  }

  Process start(String... arguments) throws IOException {
    List<String> command = new ArrayList<>();
    command.add(System.getenv().getOrDefault("PYTHON", "python3"));
    command.add(script.toString());
    command.addAll(List.of(arguments));
    return new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start();
  }
}
