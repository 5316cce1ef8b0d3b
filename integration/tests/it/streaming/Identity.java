import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapred.FileInputFormat;
import org.apache.hadoop.mapred.FileOutputFormat;
import org.apache.hadoop.mapred.InputFormat;
import org.apache.hadoop.mapred.JobClient;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapred.KeyValueTextInputFormat;
import org.apache.hadoop.mapred.lib.IdentityMapper;

/**
 * Runs jobs of IdentityMapper from `in` to `hadoop-CASE`, within this process.
 *
 * <p>Each argument is a case: the input format's class, and then settings, separated by spaces.
 */
public class Identity {
    public static void main(String[] arguments) throws Exception {
        for (int number = 0; number < arguments.length; number++) {
            String[] words = arguments[number].split(" ");
            JobConf job = new JobConf();
            job.set("hadoop.tmp.dir", new java.io.File("tmp").getAbsolutePath());
            job.set("mapreduce.jobtracker.staging.root.dir", "${hadoop.tmp.dir}/staging");
            job.setInt("mapreduce.client.completion.pollinterval", 20);
            job.setInt("mapreduce.client.progressmonitor.pollinterval", 20);
            job.setInt("mapreduce.task.io.sort.mb", 1);
            job.setBoolean("fs.file.impl.disable.cache", true);
            job.setMapperClass(IdentityMapper.class);
            job.setInputFormat(Class.forName(words[0]).asSubclass(InputFormat.class));
            if (words[0].equals(KeyValueTextInputFormat.class.getName())) {
                job.setOutputKeyClass(Text.class);
            }
            for (int word = 1; word < words.length; word++) {
                String[] setting = words[word].split("=", 2);
                job.set(setting[0], setting[1]);
            }
            FileInputFormat.addInputPath(job, new Path("in"));
            FileOutputFormat.setOutputPath(job, new Path("hadoop-" + number));
            JobClient.runJob(job);
        }
    }
}
