package dev.descent.benchmarks.harness;

import java.io.IOException;
import java.nio.file.Path;
import java.util.List;

/** A bar for each ratio, which {@code chart.py} draws. */
record Chart(List<Bar> bars) {
  /** Neighbouring bars of one group share a heading. */
  record Bar(String group, String label, Ratio ratio) {}

  static Chart of(Report report) {
    return new Chart(
        report.results().stream()
            .flatMap(r -> r.ratio().map(ratio -> new Bar("", r.name(), ratio)).stream())
            .toList());
  }

  static Chart of(Page page, Report report) {
    return new Chart(
        page.rows(report).stream()
            .map(row -> new Bar(row.entry().group(), row.entry().label(), row.ratio()))
            .toList());
  }

  void draw(Path file) throws IOException {
    if (bars.isEmpty()) {
      throw new IllegalArgumentException("There is no chart to draw: no case has a peer's time");
    }
    Process python =
        new ProcessBuilder(PythonPeer.command("chart.py", List.of(file.toString())))
            .redirectError(ProcessBuilder.Redirect.INHERIT)
            .start();
    Report.JSON.writeValue(python.getOutputStream(), this);
    if (python.onExit().join().exitValue() != 0) {
      throw new IOException("Could not draw " + file + ", which needs Python with matplotlib");
    }
  }
}
