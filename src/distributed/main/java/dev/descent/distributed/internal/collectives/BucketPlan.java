package dev.descent.distributed.internal.collectives;

import dev.descent.DType;
import java.util.ArrayList;
import java.util.List;

/**
 * Tensors in the order in which they travel, cut into rounds. In a round each owner has one bucket,
 * so that every link is busy at once. Every worker makes the same plan.
 */
public final class BucketPlan {
  /** Runs start on multiples of this many bytes, which allows wide loads. */
  public static final int ALIGNMENT = 16;

  /**
   * One tensor of the plan.
   *
   * @param bounds worker r owns the elements from {@code bounds[r]} up to {@code bounds[r + 1]}
   */
  @SuppressWarnings("ArrayRecordComponent") // Never compared or changed.
  public record Item(int tensor, DType type, long[] bounds) {}

  private final List<Item> items;
  private final List<List<Bucket>> byOwner = new ArrayList<>();

  /** For each round, how many of the first items it takes elements from. */
  private final List<Integer> itemsNeeded = new ArrayList<>();

  /** Takes a bucket size that is a multiple of {@link #ALIGNMENT}. */
  public BucketPlan(List<Item> items, int workers, long bucketBytes) {
    this.items = items;
    for (int owner = 0; owner < workers; owner++) {
      byOwner.add(cut(owner, bucketBytes));
    }
  }

  public static long aligned(long bytes) {
    return Math.ceilDiv(bytes, ALIGNMENT) * ALIGNMENT;
  }

  public List<Item> items() {
    return items;
  }

  public int rounds() {
    return itemsNeeded.size();
  }

  /** Returns how many of the first items must be ready before a round can start. */
  public int itemsNeeded(int round) {
    return itemsNeeded.get(round);
  }

  public Bucket bucket(int round, int owner) {
    List<Bucket> buckets = byOwner.get(owner);
    return round < buckets.size() ? buckets.get(round) : Bucket.EMPTY;
  }

  private List<Bucket> cut(int owner, long bucketBytes) {
    List<Bucket> buckets = new ArrayList<>();
    long used = bucketBytes;
    for (int i = 0; i < items.size(); i++) {
      Item item = items.get(i);
      long start = item.bounds()[owner];
      long end = item.bounds()[owner + 1];
      for (long first = start; first < end; ) {
        if (used == bucketBytes) {
          buckets.add(new Bucket(new ArrayList<>()));
          used = 0;
        }
        long size = Math.min(end - first, (bucketBytes - used) / item.type().bytes());
        Run run = new Run(item.tensor(), first, first - start, size, item.type(), used);
        buckets.getLast().runs().add(run);
        noteNeed(buckets.size() - 1, i + 1);
        used = aligned(run.end());
        first += size;
      }
    }
    return buckets;
  }

  private void noteNeed(int round, int count) {
    if (round == itemsNeeded.size()) {
      itemsNeeded.add(count);
    } else {
      itemsNeeded.set(round, Math.max(itemsNeeded.get(round), count));
    }
  }
}
