package dev.descent;

import java.lang.foreign.MemorySegment;

/**
 * Contiguous, row-major memory on a {@link Device}, with a type and a shape.
 *
 * <p>Copies to and from the host first wait for the device, and are complete when they return.
 */
public interface Tensor extends AutoCloseable {
  /** Returns the device that holds this tensor. */
  Device device();

  /** Returns the type of the elements. */
  DType type();

  /** Returns the extents. A scalar has none. */
  long[] shape();

  /** Returns the number of elements. */
  long size();

  /** Returns the size in bytes. */
  long byteSize();

  /**
   * Returns the address of the first element, which on CUDA is a device pointer.
   *
   * @throws UnsupportedOperationException if the tensor wraps a Java array
   */
  long address();

  /**
   * Returns the memory of a CPU tensor, to read and write without a copy.
   *
   * @throws UnsupportedOperationException on CUDA, where Java cannot read the memory
   */
  MemorySegment segment();

  /** Returns a view of the elements from {@code offset} on, with the given shape. */
  Tensor slice(long offset, long... shape);

  /** Replaces every element, rounding to the nearest value of this tensor's type. */
  void copyFrom(float[] values);

  /** Replaces every element, rounding to the nearest value of this tensor's type. */
  void copyFrom(double[] values);

  /** Copies all the bytes of host memory {@code source} to the elements from {@code offset} on. */
  void copyFrom(long offset, MemorySegment source);

  /**
   * Replaces every element with that of another tensor on this device. On CUDA the copy is queued
   * on {@code stream}, and does not wait.
   *
   * @param source as many elements, in other memory. The types are equal, or each is F32, BF16 or
   *     F16, and rounding is to nearest even
   */
  void copyFrom(Tensor source, long stream);

  /** Fills host memory {@code target} with the bytes of the elements from {@code offset} on. */
  void copyTo(long offset, MemorySegment target);

  /** Returns a copy of the elements. */
  float[] toFloatArray();

  /** Returns a copy of the elements. */
  double[] toDoubleArray();

  /**
   * Ends the use of this tensor, and frees its memory if the device allocated it. Its views close
   * with it; closing a view closes nothing else. A second call does nothing.
   */
  @Override
  void close();
}
