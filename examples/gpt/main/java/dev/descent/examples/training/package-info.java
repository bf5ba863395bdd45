/** The training loop for a language model, which the GPT and the fine-tuning example share. */
@NullMarked
package dev.descent.examples.training;

import org.jspecify.annotations.NullMarked;
