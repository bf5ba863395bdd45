package dev.descent.cli.options;

import static java.util.stream.Collectors.joining;

import java.util.Arrays;
import java.util.Locale;
import picocli.CommandLine.ITypeConverter;
import picocli.CommandLine.TypeConversionException;

/** Reads an enum in any case, and lists the choices once each, in lower case, when it cannot. */
public record EnumConverter<E extends Enum<E>>(Class<E> type) implements ITypeConverter<E> {
  /** Returns a choice as a flag spells it. */
  public static String spell(Enum<?> choice) {
    return choice.name().toLowerCase(Locale.ROOT);
  }

  @Override
  public E convert(String word) {
    E[] choices = type.getEnumConstants();
    for (E choice : choices) {
      if (choice.name().equalsIgnoreCase(word)) {
        return choice;
      }
    }
    String all = Arrays.stream(choices).map(EnumConverter::spell).collect(joining(", "));
    throw new TypeConversionException("expected one of %s, not '%s'".formatted(all, word));
  }
}
