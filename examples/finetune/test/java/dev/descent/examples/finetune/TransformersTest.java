package dev.descent.examples.finetune;

import static dev.descent.examples.finetune.Recording.numbers;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.within;
import static org.junit.jupiter.api.Assumptions.assumeFalse;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.Stream;
import org.bytedeco.pytorch.global.torch;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.node.ObjectNode;

/** Compares the tokenizer, the network and whole runs with the recording. */
class TransformersTest {
  @TempDir Path folder;

  static Stream<JsonNode> variants() throws IOException {
    return Recording.get("variants").valueStream();
  }

  static Stream<JsonNode> runs() throws IOException {
    return Recording.get("runs").valueStream();
  }

  @Test
  void givesTheSameTokens() throws IOException {
    ModelFolder model = new ModelFolder(Recording.linkModel("llama", folder));
    assertThat(model.tokenize(Files.readString(Recording.TEXT)))
        .containsExactly(Recording.get("tokens").valueStream().mapToInt(JsonNode::asInt).toArray());
  }

  @Test
  void aTextLongerThanAPieceGivesTheTokensOfItsParts() throws IOException {
    ModelFolder model = new ModelFolder(Recording.linkModel("llama", folder));
    for (String part : new String[] {" the quay", "🐟"}) { // With places to cut, and without.
      int count = Tokenizer.PIECE_LENGTH / part.length() + 1;
      int each = model.tokenize(part).length - 1; // Without the special token.
      assertThat(model.tokenize("7" + part.repeat(count))).hasSize(2 + count * each);
    }
  }

  @ParameterizedTest
  @MethodSource("variants")
  void givesTheSameLogits(JsonNode variant) throws IOException {
    Path model = Recording.linkModel(variant.get("model").asString(), folder);
    Recording.edit(
        model.resolve("config.json"), config -> config.setAll((ObjectNode) variant.get("changes")));
    assertThat(Recording.logits(model))
        .containsExactly(numbers(variant.get("logits")), within(2e-5));
  }

  @ParameterizedTest
  @MethodSource("runs")
  void followsTorchOptimAndSavesTheSameModel(JsonNode run) throws IOException {
    assertFollows(run, "--micro-batch=2");
  }

  @Test
  void soDoTwoWorkersWithLora() throws IOException {
    assumeFalse(torch.cuda_is_available(), "Each worker would need a GPU");
    assertFollows(runs().toList().getLast(), "--workers=2 --shard-gradients --micro-batch=1");
  }

  private void assertFollows(JsonNode run, String flags) throws IOException {
    Path model = Recording.linkModel(run.get("model").asString(), folder);
    Path out = folder.resolve("out");
    MainTest.run(
        0, model, Recording.TEXT, out, run.get("options").asString() + " --save-every=20 " + flags);
    assertThat(column(out, 1)).containsExactly(numbers(run.get("loss")), within(1e-4));
    assertThat(column(out, 2)).containsExactly(numbers(run.get("held_out_loss")), within(1e-4));
    assertThat(Recording.logits(out)).containsExactly(numbers(run.get("logits")), within(1e-3));
  }

  static double[] column(Path out, int index) throws IOException {
    return Files.readAllLines(out.resolve("log.csv")).stream()
        .skip(1)
        .mapToDouble(row -> Double.parseDouble(row.split(",", -1)[index]))
        .toArray();
  }
}
