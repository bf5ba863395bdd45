package dev.descent.examples.training;

import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.file.StandardOpenOption.APPEND;
import static java.nio.file.StandardOpenOption.WRITE;

import java.io.IOException;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A file with a row for each progress report. */
final class CsvLog {
  private static final Pattern WHOLE_ROW = Pattern.compile("\\G(\\d{1,18}),.*\\r?\\n");

  private final Path file;

  /** Starts the log, or cuts off its rows after a step, since a resumed run repeats those. */
  CsvLog(Path file, int lastStep) throws IOException {
    this.file = file;
    String text = Files.exists(file) ? Files.readString(file, ISO_8859_1) : "";
    if (text.isEmpty()) {
      Files.writeString(file, Progress.CSV_HEADER + "\n");
      return;
    }
    int end = text.indexOf('\n') + 1;
    if (!text.substring(0, end).strip().equals(Progress.CSV_HEADER)) {
      throw new IOException(file + " exists, and is not a log of this program");
    }
    Matcher row = WHOLE_ROW.matcher(text).region(end, text.length());
    while (row.find() && Long.parseLong(row.group(1)) <= lastStep) {
      end = row.end();
    }
    try (FileChannel channel = FileChannel.open(file, WRITE)) {
      channel.truncate(end);
    }
  }

  void append(Progress progress) throws IOException {
    Files.writeString(file, progress.csvRow() + "\n", APPEND);
  }
}
