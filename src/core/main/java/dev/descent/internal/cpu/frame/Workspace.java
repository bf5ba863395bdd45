package dev.descent.internal.cpu.frame;

import dev.descent.internal.cpu.trace.Operands;
import dev.descent.internal.cpu.trace.Scratch;
import dev.descent.internal.cpu.trace.Species;
import dev.descent.internal.plan.Layout;
import dev.descent.internal.plan.ParameterSquares;
import dev.descent.internal.plan.RuleSpec;
import java.util.IdentityHashMap;

/** One thread's working memory: the kernels' scratch, and tiles for the ends of tensors. */
public final class Workspace {
  /**
   * Elements of compact state that are buffered in fp32 before they are encoded. They stay in the
   * L1 cache.
   */
  static final int STAGE = 512;

  /** The numbers that the encoder keeps for each block of a state. */
  private static final int BLOCK_FIELDS = 5;

  private static final int STAGE_BLOCKS = STAGE / Layout.BLOCK;
  private static final int STAGE_SPAN = STAGE + BLOCK_FIELDS * STAGE_BLOCKS;

  /** The factor on values before they are squared. */
  static final int SQUARE_SCALE = 0;

  /** Each lane's sum of squared gradients or directions. */
  static final int SUMS = Species.LANES;

  /** Each lane's sum of squared weights. */
  static final int WEIGHT_SUMS = 2 * Species.LANES;

  /** Each lane's sums for {@code measureParameters}. */
  private static final int MEASURED = 3 * Species.LANES;

  /** The staged elements' new weights, before they are rounded. */
  static final int NEXT_WEIGHTS = MEASURED + ParameterSquares.SUMS * Species.LANES;

  final Scratch scratch = new Scratch(staged(RuleSpec.MAX_STATES));
  private final IdentityHashMap<Program, TailTiles> tiles = new IdentityHashMap<>();

  /** For a tensor whose work array is this thread's own. */
  public final Operands operands = new Operands();

  /** The sum of squared gradients or directions that {@link Program#measure} found last. */
  public double squares;

  /** The sum of squared weights that {@link Program#measure} found last. */
  public double weightSquares;

  /** The {@link ParameterSquares} that updates have summed since the caller last cleared them. */
  public final double[] measured = new double[ParameterSquares.SUMS];

  /** Keeps the JIT from dropping the reads of {@link Program#fetch}. */
  public int sink;

  static int measured(int sum) {
    return MEASURED + sum * Species.LANES;
  }

  /** Empties the lanes that an update has summed in, and adds them up if {@code valid}. */
  void collectMeasured(boolean valid) {
    for (int sum = 0; sum < ParameterSquares.SUMS; sum++) {
      float total = scratch.takeSum(measured(sum));
      measured[sum] += valid ? total : 0;
    }
  }

  static int staged(int state) {
    return NEXT_WEIGHTS + STAGE + state * STAGE_SPAN;
  }

  /** Returns where one of the encoder's numbers starts, which has an entry for each block. */
  static int blockField(int state, int field) {
    return staged(state) + STAGE + field * STAGE_BLOCKS;
  }

  /** Returns this thread's tiles for a program. */
  TailTiles tilesFor(Program program) {
    TailTiles found = tiles.get(program);
    if (found == null) {
      found = program.newTiles();
      tiles.put(program, found);
    }
    return found;
  }

  double sumLanes(int base) {
    double sum = 0;
    for (int lane = 0; lane < Species.LANES; lane++) {
      sum += scratch.get(base + lane);
    }
    return sum;
  }
}
