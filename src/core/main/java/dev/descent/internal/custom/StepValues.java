package dev.descent.internal.custom;

/** Runs the step's part of a program on the host, without allocating. It serves one thread. */
public final class StepValues {
  private final double[] values;
  private final int[] targets;
  private final Operation[] operations;

  /** Four for each operation, of which it may ignore the last. */
  private final int[][] operands;

  private double rate = Double.NaN;
  private long step;

  /** Takes the values of {@link CustomProgram#settings}. */
  public StepValues(CustomProgram program, double[] settings) {
    values = new double[program.size()];
    for (int i = 0; i < values.length; i++) {
      Node node = program.node(i);
      boolean isSetting = node.operation() == Operation.SETTING;
      values[i] = isSetting ? settings[program.settings().indexOf(node.name())] : node.number();
    }
    targets = program.stepPart().stream().mapToInt(Integer::intValue).toArray();
    operations = new Operation[targets.length];
    operands = new int[targets.length][4];
    for (int i = 0; i < targets.length; i++) {
      Node node = program.node(targets[i]);
      operations[i] = node.operation();
      for (int j = 0; j < node.operands().size(); j++) {
        operands[i][j] = node.operands().get(j);
      }
    }
  }

  /** Returns a node's value. The program runs again only for another rate or step. */
  public double at(int node, double rate, long step) {
    if (rate != this.rate || step != this.step) {
      this.rate = rate;
      this.step = step;
      run();
    }
    return values[node];
  }

  private void run() {
    for (int i = 0; i < targets.length; i++) {
      int[] at = operands[i];
      values[targets[i]] =
          switch (operations[i]) {
            case STEP -> (double) step;
            case LEARNING_RATE -> rate;
            case SETTING -> values[targets[i]];
            default ->
                operations[i].apply(values[at[0]], values[at[1]], values[at[2]], values[at[3]]);
          };
    }
  }
}
