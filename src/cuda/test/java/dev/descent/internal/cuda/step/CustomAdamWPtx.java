package dev.descent.internal.cuda.step;

import dev.descent.contract.CustomRules;
import dev.descent.internal.custom.CustomProgram;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;

/** For kernels/check: writes each module that a custom AdamW could give to the driver. */
final class CustomAdamWPtx {
  /** The kernels for one signed and one non-negative state. */
  private static final Pattern KERNEL =
      Pattern.compile("(?<=\\.entry )(update_2_\\w+_(FULL|BF16|COMPACT_1)|prepare_custom)(?=\\()");

  private CustomAdamWPtx() {}

  /** Takes the path of custom.ptx, and the folder to write to. */
  public static void main(String[] args) throws IOException {
    String template = Files.readString(Path.of(args[0]));
    CustomProgram program = CustomProgram.of(CustomRules.adamW(1).formula());
    for (String kernel : KERNEL.matcher(template).results().map(MatchResult::group).toList()) {
      Files.writeString(
          Path.of(args[1], kernel + ".ptx"), FormulaPtx.module(template, kernel, program));
    }
  }
}
