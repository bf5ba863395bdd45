/** Fine-tunes a Hugging Face model of the Llama family, with Descent as its optimizer. */
@NullMarked
package dev.descent.examples.finetune;

import org.jspecify.annotations.NullMarked;
