package dev.descent.benchmarks.harness;

import com.fasterxml.jackson.core.JacksonException;
import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.IOException;
import java.nio.file.Path;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Stream;

/** The results of one run or several, in the form that is saved as JSON. */
record Report(List<Result> results) {
  static final ObjectMapper JSON =
      new ObjectMapper().enable(DeserializationFeature.FAIL_ON_TRAILING_TOKENS);
  static final Report EMPTY = new Report(List.of());

  Report {
    results = List.copyOf(results);
  }

  static Report read(Path file) throws IOException {
    try {
      return JSON.readValue(file.toFile(), Report.class);
    } catch (JacksonException e) {
      throw new IOException(file + " is not a saved run: " + e.getOriginalMessage(), e);
    }
  }

  void write(Path file) throws IOException {
    JSON.writerWithDefaultPrettyPrinter().writeValue(file.toFile(), this);
  }

  /** Adds later results. A case that was timed again keeps its place, and takes its later time. */
  Report and(List<Result> later) {
    Map<List<Object>, Result> merged = new LinkedHashMap<>();
    Stream.concat(results.stream(), later.stream())
        .forEach(result -> merged.put(List.of(result.setup(), result.name()), result));
    return new Report(List.copyOf(merged.values()));
  }
}
