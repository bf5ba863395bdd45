package dev.descent.benchmarks.solve;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.IOException;
import java.io.PrintWriter;
import java.nio.file.Path;
import java.util.Arrays;
import java.util.stream.Collectors;

/** Runs SciPy's solvers on our own objectives, through {@code peers/solve_remote.py}. */
final class RemoteSciPy implements AutoCloseable {
  private final BufferedReader requests;
  private final PrintWriter answers;

  RemoteSciPy(Path script) throws IOException {
    Process process = new Peer(script).start();
    requests = process.inputReader(UTF_8);
    answers = new PrintWriter(process.outputWriter(UTF_8), true);
  }

  Evaluations.Run minimize(String method, FormulaProblem problem) throws IOException {
    answers.println(method);
    send(problem.start());
    send(problem.lower());
    send(problem.upper());
    int evaluations = 0;
    for (String line; (line = requests.readLine()) != null; ) {
      String[] words = line.split(" ", -1);
      double[] x = Arrays.stream(words).skip(1).mapToDouble(Double::parseDouble).toArray();
      double[] out = new double[words[0].equals("hessian") ? x.length * x.length : x.length];
      switch (words[0]) {
        case "hessian" -> problem.hessian(x, out);
        case "objective" -> {
          evaluations++;
          send(problem.evaluate(x, out));
        }
        default -> {
          return new Evaluations.Run(problem.evaluate(x, out), evaluations);
        }
      }
      send(out);
    }
    throw new IOException("The peer failed. Set PYTHON to an interpreter with SciPy.");
  }

  @Override
  public void close() {
    answers.close();
  }

  private void send(double... values) {
    answers.println(
        Arrays.stream(values).mapToObj(Double::toString).collect(Collectors.joining(" ")));
  }
}
