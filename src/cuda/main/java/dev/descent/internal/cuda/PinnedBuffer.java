package dev.descent.internal.cuda;

import java.lang.foreign.MemorySegment;

/**
 * Pinned host memory that kernels write and Java reads without waiting for the device. A kernel
 * calls {@code __threadfence_system()} between its data and the flag that announces it, and Java
 * reads the flag with acquire semantics.
 *
 * @param host the memory as Java sees it
 * @param deviceAddress the same memory as kernels see it
 */
public record PinnedBuffer(MemorySegment host, long deviceAddress) {}
