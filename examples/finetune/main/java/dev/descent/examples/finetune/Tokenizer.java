package dev.descent.examples.finetune;

import ai.djl.huggingface.tokenizers.jni.LibUtils;
import ai.djl.huggingface.tokenizers.jni.TokenizersLibrary;
import java.util.Arrays;
import java.util.stream.IntStream;

/**
 * A model's {@code tokenizer.json}, run by Hugging Face's own library. This calls DJL's binding of
 * it directly, since DJL's {@code HuggingFaceTokenizer} can send usage statistics over the network.
 */
final class Tokenizer implements AutoCloseable {
  /** The library keeps offsets and a string for each token, so a long text goes in pieces. */
  static final int PIECE_LENGTH = 1 << 18;

  private final TokenizersLibrary library;
  private final long handle;

  Tokenizer(Json definition) {
    System.setProperty("ai.djl.offline", "true"); // Else a host with a GPU downloads a CUDA build.
    LibUtils.checkStatus(); // Loads the native library.
    library = TokenizersLibrary.LIB;
    try {
      handle = library.createTokenizerFromString(definition.format());
    } catch (RuntimeException e) {
      throw definition.refuse("it is not a tokenizer: " + e.getMessage());
    }
    library.disableTruncation(handle);
    library.disablePadding(handle);
  }

  /**
   * Returns a text's tokens. Special ones, such as the token that begins a text, are added once.
   */
  int[] encode(String text) {
    IntStream.Builder tokens = IntStream.builder();
    int start = 0;
    while (start < text.length()) {
      int end = endOfPiece(text, start);
      long encoding = library.encode(handle, text.substring(start, end), start == 0);
      Arrays.stream(library.getTokenIds(encoding)).forEach(token -> tokens.add((int) token));
      library.deleteEncoding(encoding);
      start = end;
    }
    return tokens.build().toArray();
  }

  /** Cuts between a word and the space after it, where tokenizers begin a new token anyway. */
  private static int endOfPiece(String text, int start) {
    int limit = start + PIECE_LENGTH;
    if (limit >= text.length()) {
      return text.length();
    }
    for (int end = limit; end > start; end--) {
      if (Character.isWhitespace(text.charAt(end)) && Character.isLetter(text.charAt(end - 1))) {
        return end;
      }
    }
    return Character.isLowSurrogate(text.charAt(limit)) ? limit - 1 : limit;
  }

  @Override
  public void close() {
    library.deleteTokenizer(handle);
  }
}
