package dev.descent.adapter;

import dev.descent.Tensor;
import java.util.function.Supplier;

/**
 * A tensor of a model that is not a parameter, such as batch norm's running mean.
 *
 * @param name unique in the model. A framework that lists its buffers among the parameters gives
 *     that name again here
 * @param memory gives the tensor, of any type, which must stay open until {@link
 *     ParameterSource#run} returns. If Descent cannot describe the tensor, it throws an {@link
 *     IllegalArgumentException}, and files leave the buffer out with a logged warning
 */
public record ModelBuffer(String name, Supplier<Tensor> memory) {}
