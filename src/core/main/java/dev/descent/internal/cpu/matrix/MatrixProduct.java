package dev.descent.internal.cpu.matrix;

import static dev.descent.internal.cpu.matrix.NativeFloats.at;
import static dev.descent.internal.cpu.matrix.ProductTile.COLUMNS;
import static dev.descent.internal.cpu.matrix.ProductTile.DEPTH;
import static dev.descent.internal.cpu.matrix.ProductTile.ROWS;

import dev.descent.internal.cpu.threads.ThreadPool;
import org.jspecify.annotations.Nullable;

/**
 * Blocked products of dense row-major fp32 matrices in native memory.
 *
 * <p>It takes {@link ProductTile#DEPTH} terms of every sum at a time. For those it copies the right
 * factor into strips as wide as a tile. Each task then copies some rows of the left factor, and
 * adds to one block of the result. Every sum runs in one order, so the bits depend on neither the
 * threads nor the width of a vector. A product allocates nothing.
 */
public final class MatrixProduct {
  // A task's block. Each side is a multiple of the tile's, whatever the width of a vector.
  private static final int BLOCK_ROWS = 48;
  private static final int BLOCK_COLUMNS = 768;

  /** Columns of the right factor that are copied at once, which bounds the working memory. */
  private static final int MOST_PACKED_COLUMNS = 4 * BLOCK_COLUMNS;

  /** Fewer multiplications than this take less time than waking a thread. */
  private static final long FEWEST_SHARED = 1 << 21;

  /** Each thread has a block of the left factor's rows, and then a tile of sums. */
  private static final int THREAD_FLOATS = BLOCK_ROWS * DEPTH + ROWS * COLUMNS;

  private final @Nullable ThreadPool pool;
  private final int threads;
  private final ThreadPool.Job packRight = (strip, _) -> packRight(strip * COLUMNS);
  private final ThreadPool.Job addBlock = this::addBlock;
  private final ThreadPool.Job mirror = (band, _) -> mirror(band * BLOCK_ROWS);

  private long ofThreads;
  private long strips;

  private long left;
  private boolean leftIsTransposed;
  private long right;
  private boolean rightIsTransposed;
  private long result;
  private int rows;
  private int columns;
  private int terms;
  private boolean symmetric;

  // The part of the right factor that is in the strips.
  private int firstTerm;
  private int depth;
  private int firstColumn;
  private int endColumn;

  /** Takes the threads, or null to multiply on the calling one. */
  public MatrixProduct(@Nullable ThreadPool pool) {
    this.pool = pool;
    threads = pool == null ? 1 : pool.threads();
  }

  /** Returns the working memory for a product of at most so many columns and terms. */
  public static long scratchBytes(int threads, int columns, int terms) {
    long packed = Math.ceilDiv(Math.min(columns, MOST_PACKED_COLUMNS), COLUMNS) * (long) COLUMNS;
    return NativeFloats.alignedBytes(
        (long) threads * THREAD_FLOATS + packed * Math.min(terms, DEPTH));
  }

  /** Sets where the {@link #scratchBytes} lie, best at the start of a cache line. */
  public MatrixProduct workIn(long address) {
    ofThreads = address;
    strips = at(address, (long) THREAD_FLOATS * threads);
    return this;
  }

  /**
   * Sets the left factor of the next product.
   *
   * @param isTransposed whether the memory holds the factor's transpose
   */
  public MatrixProduct left(long address, boolean isTransposed) {
    left = address;
    leftIsTransposed = isTransposed;
    return this;
  }

  /** As {@link #left}, for the right factor. */
  public MatrixProduct right(long address, boolean isTransposed) {
    right = address;
    rightIsTransposed = isTransposed;
    return this;
  }

  /** Writes a product whose elements are sums of at least 1 term. It must overlap no factor. */
  public void into(long address, int rows, int columns, int terms) {
    run(address, rows, columns, terms, false);
  }

  /** As {@link #into}, in half the time, for a product that is known to be symmetric. */
  public void intoSymmetric(long address, int side, int terms) {
    run(address, side, side, terms, true);
    share(Math.ceilDiv(side, BLOCK_ROWS), mirror);
  }

  private void run(long result, int rows, int columns, int terms, boolean symmetric) {
    this.result = result;
    this.rows = rows;
    this.columns = columns;
    this.terms = terms;
    this.symmetric = symmetric;
    for (firstColumn = 0; firstColumn < columns; firstColumn = endColumn) {
      int width = Math.min(MOST_PACKED_COLUMNS, columns - firstColumn);
      endColumn = firstColumn + width;
      for (firstTerm = 0; firstTerm < terms; firstTerm += depth) {
        depth = Math.min(DEPTH, terms - firstTerm);
        share(Math.ceilDiv(width, COLUMNS), packRight);
        share(threads * bandsOfEachThread() * Math.ceilDiv(width, BLOCK_COLUMNS), addBlock);
      }
    }
  }

  private void share(int tasks, ThreadPool.Job job) {
    if (pool == null || (long) rows * columns * terms < FEWEST_SHARED) {
      ThreadPool.runAlone(tasks, job);
    } else {
      pool.run(tasks, job);
    }
  }

  /** A strip's columns past the last keep what they held, as their sums are never stored. */
  private void packRight(int offset) {
    int column = firstColumn + offset;
    int width = Math.min(COLUMNS, endColumn - column);
    long strip = stripOf(column);
    if (rightIsTransposed) {
      long source = at(right, (long) column * terms + firstTerm);
      NativeFloats.transpose(source, terms, strip, COLUMNS, depth, width);
    } else {
      long source = at(right, (long) firstTerm * columns + column);
      NativeFloats.copy(source, columns, strip, COLUMNS, depth, width);
    }
  }

  private long stripOf(int column) {
    return at(strips, (long) (column - firstColumn) * depth);
  }

  private int bandsOfEachThread() {
    return Math.ceilDiv(Math.ceilDiv(rows, BLOCK_ROWS), threads);
  }

  /**
   * Of a symmetric result, it leaves out the tiles that lie wholly above the diagonal, so lower
   * bands of rows take longer. Each thread's range of the tasks gets its share of them, the longest
   * first, so that the threads end together.
   */
  private void addBlock(int task, int thread) {
    int each = bandsOfEachThread();
    int bands = threads * each;
    int top = (bands - 1 - task % each * threads - task % bands / each) * BLOCK_ROWS;
    int bottom = Math.min(top + BLOCK_ROWS, rows);
    int first = firstColumn + task / bands * BLOCK_COLUMNS;
    int end = Math.min(first + BLOCK_COLUMNS, symmetric ? Math.min(bottom, endColumn) : endColumn);
    if (top >= rows || first >= end) {
      return;
    }
    long block = at(ofThreads, (long) thread * THREAD_FLOATS);
    packLeft(top, bottom - top, block);
    for (int column = first; column < end; column += COLUMNS) {
      for (int row = top; row < bottom; row += ROWS) {
        if (!symmetric || column < row + ROWS) {
          addTile(
              at(block, (long) (row - top) * DEPTH), row, column, at(block, BLOCK_ROWS * DEPTH));
        }
      }
    }
  }

  private void packLeft(int row, int height, long block) {
    if (leftIsTransposed) {
      long source = at(left, (long) firstTerm * rows + row);
      NativeFloats.transpose(source, rows, block, DEPTH, height, depth);
    } else {
      long source = at(left, (long) row * terms + firstTerm);
      NativeFloats.copy(source, terms, block, DEPTH, height, depth);
    }
  }

  /** Of a tile that reaches past the result's edge, the rest is dropped. */
  private void addTile(long leftRows, int row, int column, long sums) {
    ProductTile.multiply(leftRows, stripOf(column), depth, sums);
    int height = Math.min(ROWS, rows - row);
    int width = Math.min(COLUMNS, columns - column);
    long target = at(result, (long) row * columns + column);
    if (firstTerm == 0) {
      NativeFloats.copy(sums, COLUMNS, target, columns, height, width);
      return;
    }
    for (int i = 0; i < height; i++) {
      NativeFloats.add(at(sums, (long) i * COLUMNS), at(target, (long) i * columns), width);
    }
  }

  /** Fills a band of rows, from the diagonal on, with the columns below the diagonal. */
  private void mirror(int top) {
    int bottom = Math.min(top + BLOCK_ROWS, rows);
    for (int i = top; i < bottom; i++) {
      mirror(i, i + 1, 1, bottom - i - 1);
    }
    mirror(top, bottom, bottom - top, rows - bottom);
  }

  private void mirror(int row, int column, int height, int width) {
    long source = at(result, (long) column * rows + row);
    NativeFloats.transpose(
        source, rows, at(result, (long) row * rows + column), rows, height, width);
  }
}
