package dev.descent.examples.finetune;

import java.util.List;
import java.util.Set;
import java.util.stream.Collectors;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import tools.jackson.databind.JsonNode;

/**
 * What {@code config.json} says about the network. The defaults are those of transformers.
 *
 * @param maxContext the longest row that the model takes, and that fits its sliding window if any
 * @param padToken the embedding row that gets no gradient from the input, or -1
 * @param biased the linear layers that have a bias, such as {@code q_proj}
 * @param layersWithoutRope the layers whose attention has no position embedding, in SmolLM3
 */
record LlamaConfig(
    int vocabulary,
    int width,
    int mlpWidth,
    int layers,
    int heads,
    int keyValueHeads,
    int headWidth,
    int maxContext,
    double normEpsilon,
    boolean tiedHead,
    int padToken,
    Set<String> biased,
    RotaryEmbedding rope,
    Set<Integer> layersWithoutRope) {

  /** The values of {@code model_type}. SmolLM and SmolLM2 have the type {@code llama}. */
  private enum Family {
    LLAMA("llama", "LlamaForCausalLM", 2048, 1e4),
    QWEN2("qwen2", "Qwen2ForCausalLM", 32_768, 1e4),
    SMOLLM3("smollm3", "SmolLM3ForCausalLM", 32_768, 2e6);

    final String modelType;
    final String architecture;
    final int defaultPositions;
    final double defaultTheta;

    Family(String modelType, String architecture, int defaultPositions, double defaultTheta) {
      this.modelType = modelType;
      this.architecture = architecture;
      this.defaultPositions = defaultPositions;
      this.defaultTheta = defaultTheta;
    }
  }

  /** Reads the file of transformers 4 or 5, and refuses a network that {@link Llama} is not. */
  static LlamaConfig of(Json json) {
    Family family = family(json);
    if (json.has("quantization_config")) {
      throw json.refuse(
          "the model is quantized (quantization_config); use its unquantized release");
    }
    if (json.has("hidden_act")) {
      json.get("hidden_act", value -> value.asString("").matches("silu|swish"), "\"silu\"");
    }
    if (!json.flag("is_causal", true)) {
      throw json.refuse("is_causal is false; only causal attention is supported");
    }
    int vocabulary = json.count("vocab_size");
    int width = json.count("hidden_size");
    int layers = json.count("num_hidden_layers");
    int heads = json.count("num_attention_heads");
    int keyValueHeads = json.count("num_key_value_heads", heads);
    if (heads % keyValueHeads != 0) {
      throw json.refuse(
          "num_attention_heads, %d, is not a multiple of num_key_value_heads, %d"
              .formatted(heads, keyValueHeads));
    }
    int headWidth = json.count("head_dim", width / heads);
    int positions = json.count("max_position_embeddings", family.defaultPositions);
    boolean windowed = family != Family.LLAMA && hasSlidingWindow(json);
    return new LlamaConfig(
        vocabulary,
        width,
        json.count("intermediate_size"),
        layers,
        heads,
        keyValueHeads,
        headWidth,
        windowed ? Math.min(positions, json.count("sliding_window", 4096)) : positions,
        json.positive("rms_norm_eps", 1e-6),
        json.flag("tie_word_embeddings", family == Family.SMOLLM3),
        padToken(json, vocabulary),
        biased(json, family),
        RotaryEmbedding.of(json, headWidth, positions, family.defaultTheta),
        family == Family.SMOLLM3 ? layersWithoutRope(json, layers) : Set.of());
  }

  private static Family family(Json json) {
    String type = json.text("model_type", "no model_type");
    JsonNode named = json.node().path("architectures").path(0);
    for (Family family : Family.values()) {
      if (family.modelType.equals(type)
          && named.asString(family.architecture).equals(family.architecture)) {
        return family;
      }
    }
    throw json.refuse(
        "the architecture %s (%s) is not supported; only %s are"
            .formatted(
                named.asString(type),
                type,
                Stream.of(Family.values())
                    .map(family -> family.architecture)
                    .collect(Collectors.joining(", "))));
  }

  private static boolean hasSlidingWindow(Json json) {
    List<String> types =
        json.node().path("layer_types").valueStream().map(type -> type.asString("")).toList();
    if (!Set.of("full_attention", "sliding_attention").containsAll(types)) {
      throw json.refuse("layer_types may hold only full_attention and sliding_attention");
    }
    return types.contains("sliding_attention") || json.flag("use_sliding_window", false);
  }

  /** A negative number counts from the end, as in {@code torch.nn.Embedding}. */
  private static int padToken(Json json, int vocabulary) {
    if (!json.has("pad_token_id")) {
      return -1;
    }
    JsonNode token =
        json.get(
            "pad_token_id",
            v -> v.isInt() && v.intValue() >= -vocabulary && v.intValue() < vocabulary,
            "a token of the vocabulary, whose vocab_size is " + vocabulary);
    return Math.floorMod(token.intValue(), vocabulary);
  }

  private static Set<String> biased(Json json, Family family) {
    if (family == Family.QWEN2) {
      return Set.of("q_proj", "k_proj", "v_proj");
    }
    List<String> attention = List.of("q_proj", "k_proj", "v_proj", "o_proj");
    List<String> mlp = List.of("gate_proj", "up_proj", "down_proj");
    return Stream.concat(
            json.flag("attention_bias", false) ? attention.stream() : Stream.empty(),
            json.flag("mlp_bias", false) ? mlp.stream() : Stream.empty())
        .collect(Collectors.toSet());
  }

  private static Set<Integer> layersWithoutRope(Json json, int layers) {
    Stream<Integer> all = IntStream.range(0, layers).boxed();
    if (json.has("no_rope_layers")) { // Despite its name, 1 marks a layer that has RoPE.
      JsonNode usesRope =
          json.get("no_rope_layers", v -> v.isArray() && v.size() >= layers, "one flag a layer");
      return all.filter(layer -> !usesRope.get(layer).asBoolean(true)).collect(Collectors.toSet());
    }
    int interval = json.count("no_rope_layer_interval", 4);
    return all.filter(layer -> (layer + 1) % interval == 0).collect(Collectors.toSet());
  }
}
