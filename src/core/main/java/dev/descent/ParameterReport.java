package dev.descent;

/**
 * What the latest step did to one parameter.
 *
 * @param gradientNorm after unscaling and clipping by value, before clipping by norm
 * @param weightNorm before the step
 * @param updateNorm of the change in the weight, with weight decay, before any rounding to 16 bits
 */
public record ParameterReport(
    String name, double gradientNorm, double weightNorm, double updateNorm) {}
