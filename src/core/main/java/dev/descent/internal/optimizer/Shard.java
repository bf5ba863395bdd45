package dev.descent.internal.optimizer;

/**
 * Where a worker's part of a weight lies in the whole weight.
 *
 * @param firstElement a multiple of the compact storage's block
 */
public record Shard(long firstElement, long wholeSize) {}
