package dev.descent.examples.finetune;

import static dev.descent.examples.finetune.Recording.TEXT;
import static dev.descent.examples.finetune.TransformersTest.column;
import static java.nio.charset.StandardCharsets.UTF_16;
import static java.nio.charset.StandardCharsets.UTF_8;
import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.assertj.core.api.Assertions.within;
import static org.junit.jupiter.api.Assumptions.assumeFalse;

import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.CancellationException;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import org.bytedeco.pytorch.global.torch;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;
import org.junit.jupiter.params.provider.ValueSource;
import tools.jackson.databind.json.JsonMapper;
import tools.jackson.databind.node.ObjectNode;

class MainTest {
  private static final String SHORT = "--steps=6 --report-every=2 --batch=2 --lr=0.02";

  @TempDir Path folder;
  private Path model;
  private Path out;

  @BeforeEach
  void linkModel() throws IOException {
    model = Recording.linkModel("qwen2", folder);
    out = folder.resolve("new/out");
  }

  @ParameterizedTest
  @ValueSource(strings = {"--bf16 --storage=compact --step-in-backward", "--lora=2 --rule=muon"})
  void learnsAndResumesToTheSameBits(String option) throws IOException {
    String flags = SHORT + " " + option;
    Path unbroken = folder.resolve("unbroken");
    assertThat(run(0, model, TEXT, unbroken, flags))
        .containsPattern("Memory: weights .* gradients .* optimizer .*\\RBefore training");
    assertThat(column(unbroken, 2)[2]).isLessThan(column(unbroken, 2)[0]);

    PrintStream stopsAtStep4 =
        new PrintStream(OutputStream.nullOutputStream(), true, UTF_8) {
          @Override
          public void println(String line) {
            if (line.startsWith("step     4")) {
              throw new CancellationException();
            }
          }
        };
    assertThatThrownBy(() -> Main.run(stopsAtStep4, System.err, args(model, TEXT, out, flags)))
        .isInstanceOf(CancellationException.class);
    assertThat(run(0, model, TEXT, out, flags)).contains("Resuming after step 2");
    assertThat(run(0, model, TEXT, out, flags)).contains("Resuming after step 6"); // Merges anew.
    assertThat(column(out, 0)).containsExactly(2, 4, 6);

    assumeFalse(torch.cuda_is_available(), "PyTorch's backward pass is not repeatable on a GPU");
    assertThat(out.resolve("model.safetensors"))
        .hasSameBinaryContentAs(unbroken.resolve("model.safetensors"));
  }

  @ParameterizedTest
  @ValueSource(strings = {"--rule=schedule_free", "--rule=schedule_free --lora=2"})
  void theOutputIsTheAverageThatWasEvaluated(String option) throws IOException {
    run(0, model, TEXT, out, SHORT + " " + option);
    String again = run(0, out, TEXT, folder.resolve("again"), "--steps=1 --batch=2");
    String before =
        Pattern.compile("held-out loss (\\S+)")
            .matcher(again)
            .results()
            .toList()
            .getFirst()
            .group(1);
    assertThat(Double.parseDouble(before)).isCloseTo(column(out, 2)[2], within(1e-4));
  }

  @Test
  void countsATiedWeightOnceAndNoGradientsForFrozenOnes() throws IOException {
    Path tied = Recording.linkModel("llama", folder);
    assertThat(run(0, tied, TEXT, out, "--steps=1 --lora=2 --bf16"))
        .contains("11,216 parameters on", "1,120 are trained", "weights 22 kB + gradients 2 kB");
    assertThat(Json.read(out.resolve("config.json")).text("dtype", "")).isEqualTo("bfloat16");
  }

  @Test
  void readsFilesFromAWindowsEditorAndWritesStandardOnes() throws IOException {
    Path config = model.resolve("config.json");
    String edited =
        Files.readString(config)
            .replace("\"dtype\"", "// As version 4 names it.\n\"torch_dtype\"")
            .replace("290", "290,")
            .replace("\n", "\r\n");
    Recording.replace(config, edited.getBytes(UTF_16));
    Path tokenizer = model.resolve("tokenizer.json");
    Recording.replace(tokenizer, ("\uFEFF" + Files.readString(tokenizer)).getBytes(UTF_8));
    Files.writeString(model.resolve("chat_template.jinja"), "{{ text }}");
    Path text = Files.writeString(folder.resolve("text"), "\uFEFF" + Files.readString(TEXT));

    run(0, model, text, out, "--steps=1");
    JsonMapper strict = new JsonMapper();
    assertThat(strict.readTree(Files.readString(out.resolve("config.json"))).get("torch_dtype"))
        .hasToString("\"float32\"");
    assertThat(strict.readTree(Files.readString(out.resolve("tokenizer.json"))))
        .isEqualTo(strict.readTree(Recording.RESOURCES.resolve("tokenizer.json")));
    assertThat(out.resolve("chat_template.jinja")).hasContent("{{ text }}");

    Path plain = folder.resolve("plain");
    run(0, model, TEXT, plain, "--steps=1");
    assertThat(column(out, 1)).containsExactly(column(plain, 1), within(1e-5));
  }

  @ParameterizedTest
  @CsvSource(
      delimiter = '|',
      textBlock =
          """
          {"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"]} | GPT2LMHeadModel (gpt2) is not supported
          {"model_type": "gemma", "architectures": null}               | gemma (gemma) is not supported
          {"architectures": ["Qwen2ForSequenceClassification"]}        | Qwen2ForSequenceClassification (qwen2)
          {"quantization_config": {"bits": 4}}                         | is quantized
          {"hidden_act": "gelu"}                                       | hidden_act is "gelu"
          {"rope_scaling": {"type": "longrope"}}                       | 'longrope' is not supported
          {"rope_scaling": {"type": "linear"}}                         | factor is missing
          {"partial_rotary_factor": 0.5}                               | partial_rotary_factor
          {"hidden_size": "16"}                                        | hidden_size is "16"; it must be a positive integer
          {"hidden_size": 16.5}                                        | hidden_size is 16.5
          {"num_key_value_heads": 3}                                   | not a multiple of num_key_value_heads
          {"vocab_size": 200, "pad_token_id": null}                    | vocab_size is 200
          {"pad_token_id": 1000}                                       | pad_token_id is 1000
          {"is_causal": false}                                         | is_causal is false
          {"layer_types": ["chunked_attention"]}                       | layer_types may hold only
          {"layer_types": ["sliding_attention"], "sliding_window": 7}  | --context 8 is over the model's limit of 7
          {"use_sliding_window": true, "sliding_window": 7}            | --context 8 is over the model's limit of 7
          {"intermediate_size": 20}                                    | shape
          {"num_hidden_layers": 1}                                     | 12 tensors are unexpected, such as model.layers.1.
          {"num_hidden_layers": 3}                                     | it has no parameter 'model.layers.2.
          """)
  void refusesAConfigurationByName(String changes, String message) throws IOException {
    Recording.edit(
        model.resolve("config.json"),
        config -> config.setAll((ObjectNode) new JsonMapper().readTree(changes)));
    assertRefused(TEXT, "--context=8 --lora=2", message);
    assertThat(out).doesNotExist();
  }

  @Test
  void namesADamagedFileBeforeTraining() throws IOException {
    assertRefused(
        Files.write(folder.resolve("latin1"), new byte[] {'a', -23, 'b'}),
        SHORT,
        "not UTF-8, at byte 1");
    assertRefused(Files.writeString(folder.resolve("short"), "The end."), SHORT, "at least 20");
    Files.delete(model.resolve("model-00002-of-00002.safetensors"));
    assertRefused(TEXT, SHORT, "model-00002-of-00002.safetensors");
    Recording.replace(model.resolve("tokenizer.json"), "{}".getBytes(UTF_8));
    assertRefused(TEXT, SHORT, "tokenizer.json: it is not a tokenizer");
    Recording.replace(model.resolve("generation_config.json"), "{\n\"a\" 1}".getBytes(UTF_8));
    assertRefused(TEXT, SHORT, "generation_config.json is not valid JSON, at line 2");
    Files.delete(model.resolve("tokenizer.json"));
    assertRefused(TEXT, SHORT, "tokenizer.json is missing");
    assertThat(out).doesNotExist();
  }

  @Test
  void overwritesNoOtherModelOrRun() throws IOException {
    assertThat(run(1, model, TEXT, model, SHORT)).contains("the model's own folder");
    assertThat(run(1, model, TEXT, Recording.linkModel("llama", folder), SHORT))
        .contains("already holds a model");

    run(0, model, TEXT, out, "--steps=1 --lora=2");
    byte[] trained = Files.readAllBytes(out.resolve("model.safetensors"));
    assertRefused(TEXT, "--steps=1 --lora=2 --context=5", "its --context is");
    Path shard = model.resolve("model-00002-of-00002.safetensors");
    byte[] weights = Files.readAllBytes(shard);
    weights[weights.length - 2] ^= 1;
    Recording.replace(shard, weights);
    assertRefused(TEXT, "--steps=1 --lora=2", "is from another run: its model is");
    assertThat(out.resolve("model.safetensors")).hasBinaryContent(trained);
  }

  private void assertRefused(Path text, String flags, String message) {
    assertThat(run(1, model, text, out, flags)).hasLineCount(1).contains(message);
  }

  /** Returns the standard output of a run that succeeds, or the error output of one that fails. */
  static String run(int status, Path model, Path text, Path out, String flags) {
    ByteArrayOutputStream printed = new ByteArrayOutputStream();
    ByteArrayOutputStream errors = new ByteArrayOutputStream();
    int actual =
        Main.run(
            new PrintStream(printed, true, UTF_8),
            new PrintStream(errors, true, UTF_8),
            args(model, text, out, flags));
    assertThat(actual).as(errors.toString(UTF_8)).isEqualTo(status);
    return (status == 0 ? printed : errors).toString(UTF_8);
  }

  private static String[] args(Path model, Path text, Path out, String flags) {
    return Stream.concat(
            Stream.of(model.toString(), text.toString(), "--out=" + out, "--threads=1"),
            Stream.of(flags.split(" ", -1)))
        .toArray(String[]::new);
  }
}
