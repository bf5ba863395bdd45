package dev.descent.examples.finetune;

import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import java.util.stream.Stream;
import java.util.zip.CRC32C;
import java.util.zip.CheckedOutputStream;
import tools.jackson.databind.node.ObjectNode;

/** The files that lie beside a Hugging Face model's weights: its configuration and tokenizer. */
final class ModelFolder {
  private static final String CONFIG = "config.json";
  private static final String TOKENIZER = "tokenizer.json";

  /** The files that the trained model needs unchanged, where the original has them. */
  private static final List<String> OPTIONAL_FILES =
      List.of(
          "generation_config.json",
          "tokenizer_config.json",
          "special_tokens_map.json",
          "added_tokens.json",
          "vocab.json",
          "merges.txt",
          "tokenizer.model",
          "chat_template.jinja");

  private final Path folder;
  private final Json json;
  private final LlamaConfig config;
  private final Json tokenizer;
  private final Map<String, byte[]> copies = new TreeMap<>();

  /** Reads all of the files now, so that a damaged one is found before training and not after. */
  ModelFolder(Path folder) throws IOException {
    if (!Files.isDirectory(folder)) {
      throw new IOException(folder + " is not a folder. Download the model, and give its folder");
    }
    this.folder = folder;
    json = Json.read(folder.resolve(CONFIG));
    config = LlamaConfig.of(json);
    tokenizer = Json.read(folder.resolve(TOKENIZER));
    copies.put(TOKENIZER, tokenizer.format().getBytes(UTF_8));
    for (String name : OPTIONAL_FILES) {
      Path file = folder.resolve(name);
      if (Files.exists(file) || Files.isSymbolicLink(file)) {
        boolean isJson = name.endsWith(".json"); // Rewritten, since Python's parser is strict.
        copies.put(
            name, isJson ? Json.read(file).format().getBytes(UTF_8) : Files.readAllBytes(file));
      }
    }
  }

  LlamaConfig config() {
    return config;
  }

  /** Returns a text's tokens, each of which has a row in the model's embedding. */
  int[] tokenize(String text) {
    int[] tokens;
    try (Tokenizer opened = new Tokenizer(tokenizer)) {
      tokens = opened.encode(text);
    }
    for (int token : tokens) {
      if (token >= config.vocabulary()) {
        throw tokenizer.refuse(
            "it gives token %d, but the model's vocab_size is %d"
                .formatted(token, config.vocabulary()));
      }
    }
    return tokens;
  }

  /**
   * Tells this model from another, by its configuration, tokenizer and weights. A LoRA checkpoint
   * holds only the adapters, and would otherwise resume on any model of the same shape.
   */
  String fingerprint() throws IOException {
    CRC32C checksum = new CRC32C();
    try (OutputStream sink = new CheckedOutputStream(OutputStream.nullOutputStream(), checksum)) {
      sink.write((json.node().toString() + tokenizer.node()).getBytes(UTF_8));
      for (Path file : weightFiles(folder)) {
        try (InputStream weights = Files.newInputStream(file)) {
          weights.transferTo(sink);
        }
      }
    }
    return "the one with CRC %08x".formatted(checksum.getValue());
  }

  /** Tells whether writing this model to a folder would replace any file there. */
  boolean wouldOverwrite(Path target) throws IOException {
    return Files.isDirectory(target)
        && (!weightFiles(target).isEmpty()
            || Stream.concat(Stream.of(CONFIG), copies.keySet().stream())
                .map(target::resolve)
                .anyMatch(file -> Files.exists(file) || Files.isSymbolicLink(file)));
  }

  /**
   * Writes the files to another folder.
   *
   * @param dtype PyTorch's name for the type of the weights there
   */
  void writeTo(Path target, String dtype) throws IOException {
    for (Map.Entry<String, byte[]> copy : copies.entrySet()) {
      Files.write(target.resolve(copy.getKey()), copy.getValue());
    }
    ObjectNode changed = json.node().deepCopy();
    if (changed.has("torch_dtype")) { // transformers 4's name for it.
      changed.put("torch_dtype", dtype);
    }
    changed.put("dtype", dtype);
    Path file = target.resolve(CONFIG);
    Files.writeString(file, new Json(file, changed).format());
  }

  private static List<Path> weightFiles(Path folder) throws IOException {
    try (Stream<Path> files = Files.list(folder)) {
      return files
          .filter(file -> file.toString().endsWith(".safetensors") && Files.isRegularFile(file))
          .sorted()
          .toList();
    }
  }
}
