package dev.descent.internal.cuda.step;

import dev.descent.DType;
import dev.descent.Muon;
import dev.descent.internal.cuda.Cublas;
import dev.descent.internal.cuda.CudaBackend;
import dev.descent.internal.memory.Span;
import dev.descent.internal.plan.Slot;
import java.lang.foreign.Arena;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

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
  private long bytes;

  NewtonSchulz(CudaBackend cuda, List<Slot> slots, Arena arena) {
    this.cuda = cuda;
    this.arena = arena;
    Map<Kind, List<Integer>> batches = new LinkedHashMap<>();
    for (int i = 0; i < slots.size(); i++) {
      Slot slot = slots.get(i);
      if (slot.layout().rule().rule() instanceof Muon muon && slot.size() > 0) {
        int rows = Math.toIntExact(slot.shape().get(0));
        int columns = Math.toIntExact(slot.shape().get(1));
        batches
            .computeIfAbsent(new Kind(rows, columns, muon.newtonSchulz()), _ -> new ArrayList<>())
            .add(i);
      }
    }
    long largest = 0;
    long largestSquare = 0;
    for (Map.Entry<Kind, List<Integer>> batch : batches.entrySet()) {
      largest = Math.max(largest, batch.getKey().size() * batch.getValue().size());
      largestSquare =
          Math.max(largestSquare, batch.getKey().squareSize() * batch.getValue().size());
    }
    Span copy = allocate(largest);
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

  private Span allocate(long elements) {
    bytes += elements * DType.BF16.bytes();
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
            cuda.cublas(),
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
