import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.io.compress.CompressionCodecFactory;

/**
 * Compresses the file `in` in several ways into the directory `hadoop`, and decompresses each file that is given as
 * an argument into one with the further suffix `.plain`. As in a job, a file's suffix chooses its codec.
 */
public class Codecs {
    public static void main(String[] arguments) throws Exception {
        var codecs = new CompressionCodecFactory(new Configuration());
        byte[] text = Files.readAllBytes(Path.of("in"));
        Files.createDirectory(Path.of("hadoop"));
        for (String suffix : new String[] {".gz", ".deflate", ".bz2", ".snappy", ".lz4"}) {
            var codec = codecs.getCodec(new org.apache.hadoop.fs.Path("a" + suffix));
            // Small writes fill block after block, and a large one gives one block of several chunks.
            for (int step : new int[] {100, 300_000, text.length, 0}) {
                Path file = Path.of("hadoop", (step == 0 ? "empty" : "by-" + step) + suffix);
                try (OutputStream out = codec.createOutputStream(Files.newOutputStream(file))) {
                    for (int at = 0; step > 0 && at < text.length; at += step) {
                        out.write(text, at, Math.min(step, text.length - at));
                    }
                }
            }
        }
        for (String name : arguments) {
            var codec = codecs.getCodec(new org.apache.hadoop.fs.Path(name));
            try (var in = codec.createInputStream(Files.newInputStream(Path.of(name)))) {
                Files.write(Path.of(name + ".plain"), in.readAllBytes());
            }
        }
    }
}
