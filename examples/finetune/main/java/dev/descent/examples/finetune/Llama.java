package dev.descent.examples.finetune;

import dev.descent.examples.finetune.RotaryEmbedding.Rotation;
import dev.descent.examples.training.LanguageModel;
import dev.descent.pytorch.Modules;
import java.util.ArrayList;
import java.util.List;
import org.bytedeco.javacpp.PointerScope;
import org.bytedeco.pytorch.DoubleOptional;
import org.bytedeco.pytorch.MemoryFormatOptional;
import org.bytedeco.pytorch.Module;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.TensorOptional;
import org.bytedeco.pytorch.TensorOptions;
import org.bytedeco.pytorch.global.torch;
import org.bytedeco.pytorch.global.torch.ScalarType;

/**
 * The network of Llama, SmolLM and Qwen2, without dropout. Its parameters have the names that
 * transformers gives them, and hold arbitrary values until they are loaded.
 */
final class Llama extends LanguageModel {
  private final LlamaConfig config;
  private final ScalarType type;

  /** The modules that only give names. C++ calls back into each, so Java must keep it alive. */
  private final List<Module> containers = new ArrayList<>();

  private final List<LoraLinear> projections = new ArrayList<>();
  private final Tensor embedding;
  private final List<Block> blocks = new ArrayList<>();
  private final Tensor norm;
  private final Tensor head;

  /** Allocates the weights in their final type, so that a bf16 model never exists in fp32. */
  Llama(LlamaConfig config, ScalarType type) {
    this.config = config;
    this.type = type;
    Module model = child(this, "model");
    embedding = weight(model, "embed_tokens", empty(config.vocabulary(), config.width()));
    Module layers = child(model, "layers");
    for (int i = 0; i < config.layers(); i++) {
      boolean usesRope = !config.layersWithoutRope().contains(i);
      blocks.add(new Block(child(layers, Integer.toString(i)), usesRope));
    }
    norm = weight(model, "norm", empty(config.width()));
    head = weight(this, "lm_head", config.tiedHead() ? embedding : torch.empty_like(embedding));
  }

  /** Freezes the model, and gives each linear layer of the blocks a LoRA adapter. */
  void addAdapters(int rank, int seed) {
    Modules.setTrainable(this, false);
    torch.manual_seed(seed);
    projections.forEach(projection -> projection.addAdapter(rank));
  }

  /** Adds each adapter, if there are any, into its layer's weight. */
  void mergeAdapters() {
    projections.forEach(LoraLinear::mergeAdapter);
  }

  @Override
  public Tensor logits(Tensor input) {
    Tensor x = torch.embedding(embedding, input, config.padToken(), false, false);
    Rotation rotation = config.rope().rotationFor(x);
    for (Block block : blocks) {
      try (PointerScope _ =
          new PointerScope()) { // Frees the temporaries that autograd has not saved.
        x.put(block.forward(x, rotation)); // C++'s assignment: it copies no elements.
      }
    }
    return torch.linear(normalize(x, norm), head);
  }

  @Override
  public boolean isInBlock(String name) {
    return name.startsWith("model.layers.");
  }

  private Tensor normalize(Tensor x, Tensor gain) {
    long[] shape = {config.width()};
    return torch.rms_norm(
        x, shape, new TensorOptional(gain), new DoubleOptional(config.normEpsilon()));
  }

  private Tensor empty(long... shape) {
    return torch.empty(shape, new TensorOptions(type), new MemoryFormatOptional());
  }

  private Module child(Module parent, String name) {
    containers.add(new Module());
    parent.register_module(name, containers.getLast());
    return containers.getLast();
  }

  /** Registers a tensor as NAME.weight. */
  private Tensor weight(Module parent, String name, Tensor tensor) {
    child(parent, name).register_parameter("weight", tensor);
    return tensor;
  }

  private LoraLinear linear(Module parent, String name, int inputs, int outputs) {
    Tensor bias = config.biased().contains(name) ? empty(outputs) : null;
    projections.add(parent.register_module(name, new LoraLinear(empty(outputs, inputs), bias)));
    return projections.getLast();
  }

  /**
   * Grouped-query attention and then a SwiGLU MLP, each normalized first and added to its input.
   */
  private final class Block {
    private final boolean usesRope;
    private final LoraLinear query;
    private final LoraLinear key;
    private final LoraLinear value;
    private final LoraLinear output;
    private final LoraLinear gate;
    private final LoraLinear up;
    private final LoraLinear down;
    private final Tensor attentionNorm;
    private final Tensor mlpNorm;

    Block(Module layer, boolean usesRope) {
      this.usesRope = usesRope;
      int width = config.width();
      int queryWidth = config.heads() * config.headWidth();
      int keyWidth = config.keyValueHeads() * config.headWidth();
      Module attention = child(layer, "self_attn");
      query = linear(attention, "q_proj", width, queryWidth);
      key = linear(attention, "k_proj", width, keyWidth);
      value = linear(attention, "v_proj", width, keyWidth);
      output = linear(attention, "o_proj", queryWidth, width);
      Module mlp = child(layer, "mlp");
      gate = linear(mlp, "gate_proj", width, config.mlpWidth());
      up = linear(mlp, "up_proj", width, config.mlpWidth());
      down = linear(mlp, "down_proj", config.mlpWidth(), width);
      attentionNorm = weight(layer, "input_layernorm", empty(width));
      mlpNorm = weight(layer, "post_attention_layernorm", empty(width));
    }

    Tensor forward(Tensor x, Rotation rotation) {
      x = x.add(attend(normalize(x, attentionNorm), rotation));
      Tensor normalized = normalize(x, mlpNorm);
      return x.add(down.forward(torch.silu(gate.forward(normalized)).mul(up.forward(normalized))));
    }

    private Tensor attend(Tensor x, Rotation rotation) {
      Tensor queries = splitHeads(query.forward(x));
      Tensor keys = splitHeads(key.forward(x));
      Tensor attended =
          torch.scaled_dot_product_attention(
              usesRope ? rotation.apply(queries) : queries,
              usesRope ? rotation.apply(keys) : keys,
              splitHeads(value.forward(x)),
              /* mask */ new TensorOptional(),
              /* dropout */ 0,
              /* causal */ true,
              /* scale */ new DoubleOptional(),
              /* grouped queries */ config.keyValueHeads() < config.heads());
      return output.forward(attended.transpose(1, 2).flatten(2, 3));
    }

    /** Turns [rows, length, heads * head width] into [rows, heads, length, head width]. */
    private Tensor splitHeads(Tensor x) {
      return x.unflatten(2, -1, config.headWidth()).transpose(1, 2);
    }
  }
}
