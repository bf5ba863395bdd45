package dev.descent.benchmarks.checkpoint;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.PrintWriter;
import java.nio.file.Path;

/** Python's {@code safetensors.torch.load_file}, through {@code peers/checkpoint_load.py}. */
final class Safetensors implements AutoCloseable {
  private final Process process;
  private final PrintWriter requests;

  Safetensors(Path script) throws IOException {
    String python = System.getenv().getOrDefault("PYTHON", "python3");
    process =
        new ProcessBuilder(python, script.toString())
            .redirectError(ProcessBuilder.Redirect.INHERIT)
            .start();
    requests = new PrintWriter(process.outputWriter(UTF_8), true);
  }

  /** Returns the milliseconds of one load, or NaN if the script has failed and said why. */
  double load(Path file) throws IOException {
    requests.println(file);
    String answer = process.inputReader(UTF_8).readLine();
    return answer == null ? Double.NaN : Double.parseDouble(answer);
  }

  @Override
  public void close() {
    requests.close();
  }
}
