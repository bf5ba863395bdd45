package dev.descent.internal.solve;

/** The counts of a run so far, with the value and the gradient's length at an accepted point. */
public record Progress(int iterations, int evaluations, double value, double gradientNorm) {}
