import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.crypto.key.KeyShell;
import org.apache.hadoop.fs.FSDataOutputStream;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.FsShell;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.tools.CryptoAdmin;
import org.apache.hadoop.hdfs.tools.DFSAdmin;
import org.apache.hadoop.hdfs.tools.DFSHAAdmin;
import org.apache.hadoop.hdfs.tools.DelegationTokenFetcher;
import org.apache.hadoop.hdfs.tools.ECAdmin;
import org.apache.hadoop.util.ToolRunner;

/** Runs one of Hadoop's tools for each line of standard input, which saves starting a JVM for each. */
public class Shell {
    private static final Map<String, FSDataOutputStream> OPEN = new HashMap<>();

    public static void main(String[] unused) throws Exception {
        BufferedReader lines = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = lines.readLine()) != null; ) {
            String[] words = line.split(" ");
            System.out.println("\0" + run(words[0], Arrays.copyOfRange(words, 1, words.length)));
        }
        System.exit(0);
    }

    private static int run(String tool, String[] words) throws Exception {
        Configuration conf = new HdfsConfiguration();
        // A shared client would keep the settings of the first command.
        conf.setBoolean("fs.hdfs.impl.disable.cache", true);
        switch (tool) {
            case "dfs": return ToolRunner.run(conf, new FsShell(), words);
            case "dfsadmin": return ToolRunner.run(conf, new DFSAdmin(conf), words);
            case "haadmin": return ToolRunner.run(conf, new DFSHAAdmin(), words);
            case "crypto": return ToolRunner.run(conf, new CryptoAdmin(conf), words);
            case "ec": return ToolRunner.run(conf, new ECAdmin(conf), words);
            case "key": return ToolRunner.run(conf, new KeyShell(), words);
            case "fetchdt":
                DelegationTokenFetcher.main(words);
                return 0;
            // PATH LINES: adds lines of 11 bytes to a file that stays open.
            case "hflush":
                if (!OPEN.containsKey(words[0])) {
                    OPEN.put(words[0], FileSystem.get(conf).create(new Path(words[0])));
                }
                FSDataOutputStream file = OPEN.get(words[0]);
                file.write("0123456789\n".repeat(Integer.parseInt(words[1])).getBytes(StandardCharsets.UTF_8));
                file.hflush();
                return 0;
            default: throw new IllegalArgumentException(tool);
        }
    }
}
