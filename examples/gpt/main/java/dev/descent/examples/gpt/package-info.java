/** Trains a GPT on a text file through JavaCPP PyTorch, with Descent as its optimizer. */
@NullMarked
package dev.descent.examples.gpt;

import org.jspecify.annotations.NullMarked;
