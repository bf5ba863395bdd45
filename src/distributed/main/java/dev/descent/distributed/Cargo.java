package dev.descent.distributed;

import dev.descent.DType;
import dev.descent.Tensor;
import dev.descent.distributed.Parcel.Run;
import dev.descent.distributed.Sharding.Piece;
import dev.descent.internal.Internals;
import dev.descent.internal.memory.Span;
import dev.descent.internal.optimizer.Bindings;
import java.util.ArrayList;
import java.util.BitSet;
import java.util.List;

/**
 * The caller's gradients or weights, lined up by owner and cut into rounds. In a round each owner
 * has one parcel, so that every link is busy at once. Every worker cuts at the same places.
 *
 * @param type what the elements travel as, where a collective can choose
 * @param stride the elements of each shard that a round covers
 * @param rounds each holds the parcels by owner
 */
record Cargo(DType type, long stride, List<List<Parcel>> rounds) {
  /** Lines up the gradients of some parameters, at their offsets in the shards. */
  static Cargo ofGradients(
      Bindings tensors, Sharding sharding, BitSet included, DType type, long bucketBytes) {
    Cargo cargo = new Cargo(type, bucketBytes / Float.BYTES, new ArrayList<>());
    for (int owner = 0; owner < sharding.workers(); owner++) {
      for (Piece piece : sharding.pieces(owner)) {
        if (included.get(piece.parameter())) {
          Tensor gradient = tensors.get(piece.parameter()).gradient();
          Span memory = gradient == null ? null : part(gradient, piece);
          cargo.add(owner, sharding.workers(), new Run(piece.offset(), piece.size(), memory));
        }
      }
    }
    return cargo;
  }

  /** Lines up the weights of some parameters, as bytes. */
  static Cargo ofWeights(Bindings tensors, Sharding sharding, BitSet included, long bucketBytes) {
    Cargo cargo = new Cargo(DType.U8, bucketBytes, new ArrayList<>());
    for (int owner = 0; owner < sharding.workers(); owner++) {
      long offset = 0;
      for (Piece piece : sharding.pieces(owner)) {
        if (included.get(piece.parameter())) {
          Span weight = part(tensors.get(piece.parameter()).weight(), piece);
          Span bytes = new Span(weight.memory(), DType.U8);
          cargo.add(owner, sharding.workers(), new Run(offset, bytes.size(), bytes));
          offset += Sharding.aligned(bytes.size());
        }
      }
    }
    return cargo;
  }

  private static Span part(Tensor tensor, Piece piece) {
    return Internals.span(tensor).slice(piece.first(), piece.size());
  }

  private void add(int owner, int workers, Run run) {
    for (long at = run.offset(); at < run.end(); ) {
      int round = Math.toIntExact(at / stride);
      while (rounds.size() <= round) {
        List<Parcel> parcels = new ArrayList<>(workers);
        while (parcels.size() < workers) {
          parcels.add(new Parcel(new ArrayList<>(1)));
        }
        rounds.add(parcels);
      }
      long size = Math.min(run.end() - at, stride - at % stride);
      Span memory = run.memory() == null ? null : run.memory().slice(at - run.offset(), size);
      rounds.get(round).get(owner).runs().add(new Run(at % stride, size, memory));
      at += size;
    }
  }
}
