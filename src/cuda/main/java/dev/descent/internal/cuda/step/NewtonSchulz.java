package dev.descent.internal.cuda.step;

import dev.descent.DType;
import dev.descent.Muon;
import dev.descent.internal.cuda.Cublas;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.ScratchDemand;
import dev.descent.internal.plan.Slot;
import java.lang.foreign.Arena;
import java.lang.foreign.MemorySegment;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.function.ToLongFunction;

/** Orthogonalizes Muon's directions in place, in bf16, with matrices of one shape as one batch. */
final class NewtonSchulz {
  private record Kind(int rows, int columns, Muon.NewtonSchulz settings) {
    long size() {
      return (long) rows * columns;
    }

    int side() {
      return Math.min(rows, columns);
    }

    long squareSize() {
      return (long) side() * side();
    }
  }

  private final CudaBackend cuda;
  private final Arena arena;
  private final Map<Integer, Span> directions = new HashMap<>();
  private final List<Task> tasks = new ArrayList<>();
  private final long bytes;
  private final MemorySegment workspace;

  NewtonSchulz(CudaBackend cuda, List<Slot> slots, Arena arena) {
    this.cuda = cuda;
    this.arena = arena;
    List<ScratchDemand> demands = slots.stream().map(ScratchDemand::of).toList();
    Map<Kind, List<Integer>> batches = batches(demands);
    long largestSquare = largest(batches, Kind::squareSize);
    bytes = scratchBytes(demands);
    workspace = cuda.allocate(Cublas.workspaceBytes(largest(batches, Kind::size)), arena);
    Span copy = allocate(largest(batches, Kind::size));
    Span gram = allocate(largestSquare);
    Span polynomial = allocate(largestSquare);
    batches.forEach((kind, members) -> addBatch(kind, members, copy, gram, polynomial));
  }

  /** Returns each slot's matrix. */
  Map<Integer, Span> directions() {
    return directions;
  }

  List<Task> tasks() {
    return tasks;
  }

  long scratchBytes() {
    return bytes;
  }

  /**
   * Counts the directions, a copy of the largest batch, two Gram matrices and cuBLAS's workspace.
   */
  static long scratchBytes(List<ScratchDemand> parameters) {
    Map<Kind, List<Integer>> batches = batches(parameters);
    long directions =
        batches.entrySet().stream().mapToLong(b -> b.getKey().size() * b.getValue().size()).sum();
    return DType.BF16.bytes()
            * (directions + largest(batches, Kind::size) + 2 * largest(batches, Kind::squareSize))
        + Cublas.workspaceBytes(largest(batches, Kind::size));
  }

  private static Map<Kind, List<Integer>> batches(List<ScratchDemand> parameters) {
    Map<Kind, List<Integer>> batches = new LinkedHashMap<>();
    for (int i = 0; i < parameters.size(); i++) {
      ScratchDemand parameter = parameters.get(i);
      if (parameter.rule().rule() instanceof Muon muon && parameter.size() > 0) {
        int rows = Math.toIntExact(parameter.shape().get(0));
        int columns = Math.toIntExact(parameter.shape().get(1));
        batches
            .computeIfAbsent(new Kind(rows, columns, muon.newtonSchulz()), _ -> new ArrayList<>())
            .add(i);
      }
    }
    return batches;
  }

  private static long largest(Map<Kind, List<Integer>> batches, ToLongFunction<Kind> elements) {
    return batches.entrySet().stream()
        .mapToLong(b -> elements.applyAsLong(b.getKey()) * b.getValue().size())
        .max()
        .orElse(0);
  }

  private Span allocate(long elements) {
    return new Span(cuda.allocate(elements * DType.BF16.bytes(), arena), DType.BF16);
  }

  private void addBatch(Kind kind, List<Integer> members, Span copy, Span gram, Span polynomial) {
    int count = members.size();
    Span x = allocate(kind.size() * count);
    for (int i = 0; i < count; i++) {
      directions.put(members.get(i), x.slice(i * kind.size(), kind.size()));
    }
    long squares = kind.squareSize() * count;
    tasks.add(
        new Batch(
            cuda,
            cuda.cublas().withWorkspace(workspace),
            kind,
            count,
            x,
            copy.slice(0, x.size()),
            gram.slice(0, squares),
            polynomial.slice(0, squares)));
  }

  /** cuBLAS reads a row-major matrix as its transpose, and adds to its result in place. */
  private record Batch(
      CudaBackend cuda,
      Cublas cublas,
      Kind kind,
      int count,
      Span x,
      Span copy,
      Span gram,
      Span polynomial)
      implements Task {
    @Override
    public void queue(long stream) {
      int rows = kind.rows();
      int columns = kind.columns();
      int side = kind.side();
      long size = kind.size();
      long square = kind.squareSize();
      boolean wide = rows <= columns;
      float a = (float) kind.settings().a();
      float b = (float) kind.settings().b();
      float c = (float) kind.settings().c();
      long old = copy.address();
      long g = gram.address();
      long p = polynomial.address();
      for (int step = 0; step < kind.settings().steps(); step++) {
        cuda.copy(x, copy, stream);
        cublas.gemmBatchedBf16(
            wide,
            !wide,
            side,
            side,
            Math.max(rows, columns),
            1,
            old,
            columns,
            size,
            old,
            columns,
            size,
            0,
            g,
            side,
            square,
            count,
            stream);
        cuda.copy(gram, polynomial, stream);
        cublas.gemmBatchedBf16(
            false, false, side, side, side, c, g, side, square, g, side, square, b, p, side, square,
            count, stream);
        cublas.gemmBatchedBf16(
            false,
            false,
            columns,
            rows,
            side,
            1,
            wide ? old : p,
            columns,
            wide ? size : square,
            wide ? p : old,
            side,
            wide ? square : size,
            a,
            x.address(),
            columns,
            size,
            count,
            stream);
      }
    }
  }
}
