package dev.descent.examples.training;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatIOException;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class CsvLogTest {
  @TempDir Path folder;

  @ParameterizedTest
  @ValueSource(strings = {"", "15,c\n20,d\n", "1", "10,cut"})
  void resumingDropsLaterRowsAndOneThatAKillHasCut(String tail) throws IOException {
    String kept = Progress.CSV_HEADER + "\n5,a\n10,b\n";
    Path file = Files.writeString(folder.resolve("log.csv"), kept + tail);
    new CsvLog(file, 10).append(new Progress(15, 2, 3, 1e-4, 0.5, 1234, 0.25));
    assertThat(file).hasContent(kept + "15,2.000000,3.000000,1.000000e-04,0.500000,1234.0,0.2500");
  }

  @Test
  void leavesAnotherFileAlone() throws IOException {
    Path file = Files.writeString(folder.resolve("log.csv"), "name,age\n");
    assertThatIOException()
        .isThrownBy(() -> new CsvLog(file, 0))
        .withMessageContaining("not a log");
    assertThat(file).hasContent("name,age\n");
  }
}
