package dev.descent.internal.cuda;

import static dev.descent.internal.plan.RuleSpec.MAX_COEFFICIENTS;
import static dev.descent.internal.plan.RuleSpec.MAX_SETTINGS;
import static dev.descent.internal.plan.RuleSpec.MAX_STATES;
import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_DOUBLE;
import static java.lang.foreign.ValueLayout.JAVA_FLOAT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

/**
 * The structs that Java writes for the kernels. Their files in {@code kernels/} describe the
 * fields, and {@code StructTest} has the C++ compiler confirm each name, type and offset.
 */
public final class Structs {
  public static final StructType GROUP =
      StructType.in("plan.cuh", "Group")
          .float64("rate")
          .int64("family", "maximize", "decaysCautiously")
          .float64("coupledDecay", "decoupledDecay")
          .array("settings", JAVA_DOUBLE, MAX_SETTINGS);

  /** Only kernels write it. */
  public static final StructType STEP =
      StructType.in("plan.cuh", "Step")
          .array("rule", JAVA_FLOAT, MAX_COEFFICIENTS)
          .float32("unscale", "limit", "rescale", "coupledDecay", "decoupledDecay")
          .float32("averageWeight", "factor")
          .int32("noise", "isFirst", "action")
          .float32("decayThreshold");

  public static final StructType SLOT =
      StructType.in("plan.cuh", "Slot")
          .int64("gradientWord")
          .pointer("weight", "extra", "average", "work")
          .array("states", ADDRESS, MAX_STATES)
          .array("scales", ADDRESS, MAX_STATES)
          .int64("size", "lead", "firstElement", "group", "isF16", "isSparse", "noiseStream")
          .struct("step", STEP)
          .pointer("rateHistory");

  public static final StructType CHUNK = StructType.in("plan.cuh", "Chunk").int32("slot", "index");

  public static final StructType TABLES =
      StructType.in("plan.cuh", "Tables")
          .pointer("slots", "groups", "control", "faults")
          .pointer("reported", "nonFinite", "refused", "gradientScale")
          .float64("clipValue")
          .int64("zeroesGradients");

  public static final StructType CHUNK_ARGS =
      StructType.in("plan.cuh", "ChunkArgs")
          .struct("tables", TABLES)
          .pointer("chunks")
          .int64("chunkCount")
          .pointer("sums");

  public static final StructType ROW_ARGS =
      StructType.in("plan.cuh", "RowArgs")
          .struct("tables", TABLES)
          .int64("slot", "height", "width", "count")
          .pointer("indices")
          .int64("indicesAreWide")
          .pointer("values")
          .int64("valuesAreWide")
          .pointer("sums", "keys", "sortedKeys")
          .int64("run", "ways");

  public static final StructType PREPARE_ARGS =
      StructType.in("prepare.cu", "PrepareArgs")
          .struct("tables", TABLES)
          .int64("slotCount")
          .pointer("stepCounts", "skipCauses", "schedule")
          .int64("lastScheduleStep")
          .pointer("sums")
          .int64("sumCount", "measuresNorm", "normIsReduced")
          .float64("clipNorm", "averageDecay", "growth", "backoff")
          .int64("growthInterval", "debiasesAverage")
          .pointer("finishedBlocks")
          .int64("isUnfinished");

  public static final StructType CUSTOM_ARGS =
      StructType.in("custom.cu", "CustomArgs")
          .struct("tables", TABLES)
          .pointer("slots")
          .int64("count");

  public static final StructType WHOLE_TENSOR =
      StructType.in("plan.cuh", "WholeTensor").int64("slot").pointer("sums").int64("chunkCount");

  public static final StructType WHOLE_ARGS =
      StructType.in("plan.cuh", "WholeArgs").struct("tables", TABLES).pointer("tensors");

  public static final StructType MUON_MATRIX =
      StructType.in("muon.cu", "MuonMatrix").int64("slot", "firstRow");

  public static final StructType MUON_ARGS =
      StructType.in("muon.cu", "MuonArgs")
          .struct("tables", TABLES)
          .pointer("matrices")
          .int64("count", "rows", "columns")
          .pointer("x", "ofRows", "ofMatrices")
          .float64("adjustment");

  public static final StructType LINEAR_ARGS =
      StructType.in("muon.cu", "LinearArgs").pointer("r", "result").int64("side").float64("a", "b");

  public static final StructType FACTORS =
      StructType.in("adafactor.cu", "Factors")
          .int64("matrices", "rows", "columns", "bands", "bandRows")
          .int64("rowLanes", "rowBlocks", "meanLanes", "meanBlocks")
          .pointer("ofRows", "ofMatrices", "ofColumns");

  public static final StructType MEASURED_TENSOR =
      StructType.in("measure.cu", "MeasuredTensor").pointer("ofChunks").int64("chunkCount");

  public static final StructType MEASURE_ARGS =
      StructType.in("measure.cu", "MeasureArgs")
          .struct("tables", TABLES)
          .pointer("tensors", "squares")
          .int64("continuesStep");

  public static final StructType PATCH_ARGS =
      StructType.in("patch.cu", "PatchArgs")
          .int64("count")
          .array("addresses", ADDRESS, 255)
          .array("words", JAVA_LONG, 255);

  public static final StructType COPY_ARGS =
      StructType.in("copy.cu", "CopyArgs")
          .pointer("source", "target", "extra")
          .int64("size")
          .float64("factor");

  public static final StructType SWEEP_ARGS =
      StructType.in("solve.cu", "SweepArgs")
          .int64("size", "count")
          .pointer("out", "a", "b")
          .array("vectors", ADDRESS, 32)
          .array("weights", JAVA_DOUBLE, 32);

  public static final StructType MAP_ARGS =
      StructType.in("solve_dense.cu", "MapArgs")
          .int64("operation", "size")
          .pointer("out")
          .int64("outStride")
          .pointer("u")
          .int64("uStride")
          .pointer("v", "w", "z")
          .float64("a");

  public static final StructType SQUARE_ARGS =
      StructType.in("solve_dense.cu", "SquareArgs")
          .pointer("matrix")
          .int64("leading", "size")
          .pointer("rowMajor", "failed");

  private Structs() {}
}
