package dev.descent.examples.finetune;

import static org.assertj.core.api.Assertions.assertThat;

import dev.descent.Rule;
import dev.descent.pytorch.TorchOptimizer;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.function.Consumer;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.global.torch.ScalarType;
import tools.jackson.databind.JsonNode;
import tools.jackson.databind.node.ObjectNode;

/** The models that transformers wrote for test/python/record.py, and what it computed with them. */
final class Recording {
  static final Path RESOURCES = Path.of("test/resources");
  static final Path TEXT = RESOURCES.resolve("text.txt");
  private static final int CONTEXT = 24;

  private Recording() {}

  static JsonNode get(String key) throws IOException {
    return Json.read(RESOURCES.resolve("recording.json")).node().get(key);
  }

  static double[] numbers(JsonNode array) {
    return array.valueStream().mapToDouble(JsonNode::doubleValue).toArray();
  }

  /** Makes a model's folder of symbolic links, as the hub's cache has them. */
  static Path linkModel(String name, Path parent) throws IOException {
    Path folder = Files.createDirectory(parent.resolve(name));
    Path blobs = Files.createDirectory(parent.resolve(name + "-blobs"));
    try (Stream<Path> files = Files.list(RESOURCES.resolve(name))) {
      for (Path file :
          Stream.concat(files, Stream.of(RESOURCES.resolve("tokenizer.json"))).toList()) {
        Path blob = Files.copy(file, blobs.resolve(Integer.toString(file.hashCode())));
        Files.createSymbolicLink(folder.resolve(file.getFileName()), folder.relativize(blob));
      }
    }
    return folder;
  }

  /** Puts a file in the place of a link, and leaves the link's target alone. */
  static void replace(Path link, byte[] content) throws IOException {
    Files.deleteIfExists(link);
    Files.write(link, content);
  }

  static void edit(Path link, Consumer<ObjectNode> change) throws IOException {
    Json json = Json.read(link);
    change.accept(json.node());
    Files.delete(link);
    Files.writeString(link, json.format());
  }

  /** Loads a folder's model, and returns the logits that the recording samples. */
  static double[] logits(Path folder) throws IOException {
    LlamaConfig config = LlamaConfig.of(Json.read(folder.resolve("config.json")));
    Llama model = new Llama(config, ScalarType.Float);
    try (TorchOptimizer optimizer = TorchOptimizer.builder(model).add(Rule.sgd(1)).build()) {
      assertThat(optimizer.loadWeights(folder).unused()).isEmpty();
    }
    long[] row = get("tokens").valueStream().limit(CONTEXT).mapToLong(JsonNode::asLong).toArray();
    Tensor last = model.logits(Tensor.create(row).view(1, -1)).get(0).get(CONTEXT - 1);
    return IntStream.iterate(0, i -> i < config.vocabulary(), i -> i + 20)
        .mapToDouble(i -> last.get(i).item_double())
        .toArray();
  }
}
