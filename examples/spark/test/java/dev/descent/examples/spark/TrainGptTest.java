package dev.descent.examples.spark;

import static org.assertj.core.api.Assertions.assertThat;

import java.nio.file.Path;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.Timeout;
import org.junit.jupiter.api.io.TempDir;

class TrainGptTest {
  @Test
  @Timeout(300)
  void twoWorkersLearnAndOneResumesFromTheirCheckpoint(@TempDir Path folder) {
    SparkConf settings =
        new SparkConf()
            .setAppName("test")
            .setMaster("local[2]")
            .set("spark.ui.enabled", "false")
            .set("spark.driver.host", "127.0.0.1");
    String[] options = {
      "../gpt/test/resources/dev/descent/examples/gpt/text.txt",
      "--checkpoint=" + folder,
      "--context=8",
      "--layers=1",
      "--batch=5",
      "--steps=12"
    };
    try (JavaSparkContext spark = new JavaSparkContext(settings)) {
      assertThat(TrainGpt.run(spark, 2, options)) // A guess gives ln 256 = 5.5.
          .contains("2 workers")
          .containsPattern("step    12  loss 4\\.\\d+  held-out loss [34]\\.");
      assertThat(TrainGpt.run(spark, 1, options)).contains("Resuming after step 12");
    }
  }
}
