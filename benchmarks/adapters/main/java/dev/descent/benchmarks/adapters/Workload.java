package dev.descent.benchmarks.adapters;

/**
 * A model of equal dense layers, each with a bias. Its weights start as identity matrices, so that
 * gradients neither grow nor vanish with depth.
 */
enum Workload {
  /** 16 tensors, 34M elements. */
  LARGE(8, 2048),
  /** 46 tensors, 2.6M elements. */
  ODD(23, 333),
  /** 200 tensors, 106K elements. */
  MANY(100, 32);

  static final int BATCH = 32;

  /** So small that the weights stay near their start. */
  static final double RATE = 1e-7;

  final int layers;
  final int width;

  Workload(int layers, int width) {
    this.layers = layers;
    this.width = width;
  }
}
