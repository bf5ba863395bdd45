package dev.descent.internal.checkpoint;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import dev.descent.CheckpointException;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

class ShardFolderTest {
  @Test
  void aManifestSurvivesAnEditorAndNothingElse(@TempDir Path folder) throws IOException {
    ShardFolder shards = new ShardFolder(folder);
    ShardFolder.Save save = shards.begin(2, List.of(3, 1));
    ShardFolder.Index saved = save.index();
    Path manifest = folder.resolve("manifest.txt");
    Files.writeString(manifest, "\uFEFF" + saved.text().replace("\n", "\r\n"));
    assertThat(shards.current()).isEqualTo(saved);

    Path shard = Files.createFile(shards.file(saved, 0));
    Files.writeString(manifest, "descent-shards 1\nworkers 2\nid ../elsewhere\n");
    assertThatThrownBy(shards::current)
        .isInstanceOf(CheckpointException.class)
        .hasMessageContaining("manifest.txt is damaged");
    save.close();
    assertThat(shard).exists();
  }
}
