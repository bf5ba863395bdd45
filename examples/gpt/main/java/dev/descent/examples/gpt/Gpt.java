package dev.descent.examples.gpt;

import dev.descent.examples.training.LanguageModel;
import java.util.ArrayList;
import java.util.List;
import org.bytedeco.pytorch.DoubleOptional;
import org.bytedeco.pytorch.EmbeddingImpl;
import org.bytedeco.pytorch.LayerNormImpl;
import org.bytedeco.pytorch.LinearImpl;
import org.bytedeco.pytorch.LongVector;
import org.bytedeco.pytorch.Module;
import org.bytedeco.pytorch.Tensor;
import org.bytedeco.pytorch.TensorOptional;
import org.bytedeco.pytorch.global.torch;

/** GPT-2's architecture, without dropout. It makes no call to Descent. */
public final class Gpt extends LanguageModel {
  /** The model's dimensions. */
  public record Size(int vocabulary, int context, int width, int layers, int heads) {}

  /** The standard deviation of the first weights. */
  private static final double DEVIATION = 0.02;

  private final EmbeddingImpl tokens;
  private final EmbeddingImpl positions;
  private final List<Block> blocks = new ArrayList<>();
  private final LayerNormImpl norm;

  /** Draws the first weights on the CPU in fp32, so that they are the same for every device. */
  public Gpt(Size size, int seed) {
    tokens = register_module("tokens", new EmbeddingImpl(size.vocabulary(), size.width()));
    positions = register_module("positions", new EmbeddingImpl(size.context(), size.width()));
    for (int i = 0; i < size.layers(); i++) {
      blocks.add(register_module("block" + i, new Block(size.width(), size.heads())));
    }
    norm = register_module("norm", layerNorm(size.width()));

    torch.manual_seed(seed);
    torch.normal_(tokens.weight(), 0, DEVIATION);
    torch.normal_(positions.weight(), 0, DEVIATION);
    for (Block block : blocks) {
      block.initialize(size.layers());
    }
  }

  @Override
  public Tensor logits(Tensor input) {
    Tensor x = tokens.forward(input).add(positions.weight().narrow(0, 0, input.size(1)));
    for (Block block : blocks) {
      x = block.forward(x);
    }
    return torch.linear(norm.forward(x), tokens.weight()); // Tied to the token embedding.
  }

  @Override
  public boolean isInBlock(String name) {
    return name.startsWith("block");
  }

  private static LayerNormImpl layerNorm(int width) {
    return new LayerNormImpl(new LongVector(new long[] {width}));
  }

  /** Causal self-attention and then an MLP, each normalized first and added to its input. */
  private static final class Block extends Module {
    private final int heads;
    private final LayerNormImpl attentionNorm;
    private final LinearImpl attentionIn;
    private final LinearImpl attentionOut;
    private final LayerNormImpl mlpNorm;
    private final LinearImpl mlpIn;
    private final LinearImpl mlpOut;

    Block(int width, int heads) {
      this.heads = heads;
      attentionNorm = register_module("attentionNorm", layerNorm(width));
      attentionIn = register_module("attentionIn", new LinearImpl(width, 3L * width));
      attentionOut = register_module("attentionOut", new LinearImpl(width, width));
      mlpNorm = register_module("mlpNorm", layerNorm(width));
      mlpIn = register_module("mlpIn", new LinearImpl(width, 4L * width));
      mlpOut = register_module("mlpOut", new LinearImpl(4L * width, width));
    }

    /** The two layers that add to the residual stream start smaller in a deeper model. */
    void initialize(int layers) {
      initialize(attentionIn, DEVIATION);
      initialize(attentionOut, DEVIATION / Math.sqrt(2.0 * layers));
      initialize(mlpIn, DEVIATION);
      initialize(mlpOut, DEVIATION / Math.sqrt(2.0 * layers));
    }

    private static void initialize(LinearImpl layer, double deviation) {
      torch.normal_(layer.weight(), 0, deviation);
      torch.zeros_(layer.bias());
    }

    Tensor forward(Tensor x) {
      x = x.add(attentionOut.forward(attend(attentionIn.forward(attentionNorm.forward(x)))));
      return x.add(mlpOut.forward(torch.gelu(mlpIn.forward(mlpNorm.forward(x)), "tanh")));
    }

    /** Takes the queries, keys and values side by side, as [rows, length, 3 * width]. */
    private Tensor attend(Tensor packed) {
      Tensor[] qkv = packed.unflatten(2, 3, heads, -1).permute(2, 0, 3, 1, 4).unbind().get();
      Tensor attended =
          torch.scaled_dot_product_attention(
              qkv[0],
              qkv[1],
              qkv[2],
              /* mask */ new TensorOptional(),
              /* dropout */ 0,
              /* causal */ true,
              /* scale */ new DoubleOptional(),
              /* grouped queries */ false);
      return attended.transpose(1, 2).flatten(2, 3);
    }
  }
}
