package dev.descent.internal.checkpoint;

import static java.nio.charset.StandardCharsets.UTF_8;

import dev.descent.LossScaling;
import dev.descent.internal.plan.RunCounters;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.TreeMap;
import tools.jackson.core.JsonGenerator;

/**
 * All that a checkpoint holds besides tensors, which it keeps in safetensors' metadata.
 *
 * @param version of the format. Version 1 has another code for compact state, and no settings
 * @param scalesLoss whether the run used loss scaling
 * @param metadata the caller's own
 */
record Manifest(
    int version,
    RunCounters progress,
    boolean scalesLoss,
    List<Piece> pieces,
    SavedSettings settings,
    Map<String, String> metadata) {
  /** The format that is written. */
  static final int VERSION = 3;

  private static final String VERSION_KEY = "descent.version";
  private static final String CHECKSUMS_KEY = "descent.checksums";
  private static final String PROGRESS_KEY = "descent.progress";
  private static final String PARAMETERS_KEY = "descent.parameters";
  private static final String SETTINGS_KEY = "descent.settings";
  static final String FROZEN_KEY = "descent.frozen";
  private static final String USER_PREFIX = "user.";

  /** Returns whether a file with this metadata is a checkpoint. */
  static boolean isPresent(Map<String, String> fields) {
    return fields.containsKey(VERSION_KEY);
  }

  /** Call this first, since another format version may differ in every other field. */
  static int checkVersion(Map<String, String> fields) {
    String version = fields.get(VERSION_KEY);
    if (version == null) {
      throw new BadCheckpointException(
          "it is a safetensors file, but not a Descent checkpoint: it has no "
              + VERSION_KEY
              + ". loadWeights loads its weights");
    }
    for (int known = 1; known <= VERSION; known++) {
      if (version.equals(Integer.toString(known))) {
        return known;
      }
    }
    throw new BadCheckpointException(
        "it has format version %s, and this Descent reads versions 1 to %d; use a newer Descent"
            .formatted(BadCheckpointException.quote(version), VERSION));
  }

  /** A file has checksums unless it declares none, as one written by another program may. */
  static boolean hasChecksums(Map<String, String> fields) {
    return !"none".equals(fields.get(CHECKSUMS_KEY));
  }

  /** Returns the parameters that were frozen in the saved run. */
  static Set<String> frozen(Map<String, String> fields) {
    return fields.containsKey(FROZEN_KEY)
        ? Json.read(utf8(fields, FROZEN_KEY), Json::texts)
        : Set.of();
  }

  static Manifest decode(Map<String, String> fields) {
    Map<String, String> metadata = new TreeMap<>();
    fields.forEach(
        (key, value) -> {
          if (key.startsWith(USER_PREFIX)) {
            metadata.put(key.substring(USER_PREFIX.length()), value);
          }
        });
    List<Piece> pieces = Json.read(utf8(fields, PARAMETERS_KEY), Manifest::readPieces);
    SavedSettings settings =
        fields.containsKey(SETTINGS_KEY)
            ? Json.read(utf8(fields, SETTINGS_KEY), SavedSettings::read)
            : new SavedSettings(Map.of(), Map.of());
    return Json.read(
        utf8(fields, PROGRESS_KEY),
        json ->
            readProgress(
                json,
                checkVersion(fields),
                pieces,
                settings,
                Collections.unmodifiableMap(metadata)));
  }

  Map<String, String> encode() {
    Map<String, String> fields = new LinkedHashMap<>();
    fields.put(VERSION_KEY, Integer.toString(version));
    fields.put(CHECKSUMS_KEY, "crc32c");
    fields.put(PROGRESS_KEY, new String(Json.write(this::writeProgress), UTF_8));
    fields.put(PARAMETERS_KEY, new String(Json.write(this::writePieces), UTF_8));
    fields.put(SETTINGS_KEY, new String(Json.write(settings::write), UTF_8));
    new TreeMap<>(metadata)
        .forEach((key, value) -> fields.put(USER_PREFIX + checkText(key), checkText(value)));
    return fields;
  }

  private void writeProgress(JsonGenerator out) {
    out.writeStartObject();
    out.writeNumberProperty("steps", progress.steps());
    out.writeNumberProperty("skippedSteps", progress.skippedSteps());
    out.writeNumberProperty("skipStreak", progress.skipStreak());
    out.writeNumberProperty("goodStreak", progress.goodStreak());
    out.writeNumberProperty("seed", progress.seed());
    if (scalesLoss) {
      out.writeNumberProperty("lossScale", progress.lossScale());
    }
    out.writeEndObject();
  }

  private void writePieces(JsonGenerator out) {
    out.writeStartObject();
    for (Piece piece : pieces) {
      checkText(piece.name());
      piece.write(out);
    }
    out.writeEndObject();
  }

  private static Manifest readProgress(
      Json json,
      int version,
      List<Piece> pieces,
      SavedSettings settings,
      Map<String, String> metadata) {
    Long steps = null;
    long skippedSteps = 0;
    long skipStreak = 0;
    long goodStreak = 0;
    long seed = 0;
    Float lossScale = null;
    for (String field = json.firstField(); field != null; field = json.nextField()) {
      switch (field) {
        case "steps" -> steps = json.count();
        case "skippedSteps" -> skippedSteps = json.count();
        case "skipStreak" -> skipStreak = json.count();
        case "goodStreak" -> goodStreak = json.count();
        case "seed" -> seed = json.integer();
        case "lossScale" -> lossScale = json.real();
        default -> throw Json.unknown(field);
      }
    }
    float scale = lossScale == null ? 1 : lossScale;
    if (scale < 1 / LossScaling.MAX_SCALE || scale > LossScaling.MAX_SCALE) {
      throw Json.malformed("the loss scale " + scale + " is not from 2^-60 to 2^60");
    }
    RunCounters progress =
        new RunCounters(
            Json.required(steps, "steps"), skippedSteps, skipStreak, goodStreak, seed, scale);
    return new Manifest(version, progress, lossScale != null, pieces, settings, metadata);
  }

  private static List<Piece> readPieces(Json json) {
    List<Piece> pieces = new ArrayList<>();
    for (String name = json.firstField(); name != null; name = json.nextField()) {
      pieces.add(Piece.read(name, json));
    }
    return pieces;
  }

  private static ByteBuffer utf8(Map<String, String> fields, String key) {
    return ByteBuffer.wrap(Json.required(fields.get(key), key).getBytes(UTF_8));
  }

  /** Half of a surrogate pair has no UTF-8 form, and would not come back as it went in. */
  static String checkText(String text) {
    if (!new String(text.getBytes(UTF_8), UTF_8).equals(text)) {
      throw new BadCheckpointException(
          BadCheckpointException.quote(text) + " is not valid Unicode: it has a lone surrogate");
    }
    return text;
  }
}
