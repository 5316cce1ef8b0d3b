import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.net.URI;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.hadoop.conf.Configurable;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.BytesWritable;
import org.apache.hadoop.io.IOUtils;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.SequenceFile;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.Partitioner;
import org.apache.hadoop.mapreduce.Reducer;
import org.apache.hadoop.mapreduce.lib.input.SequenceFileInputFormat;
import org.apache.hadoop.mapreduce.lib.output.SequenceFileOutputFormat;
import org.apache.hadoop.util.ShutdownHookManager;

/**
 * Runs a model on Hadoop MapReduce, with the slices in sequence files. The arguments are the number of processes, a
 * working directory, and the driver's command. The system properties that start with "dama." are Hadoop settings.
 */
public final class OnHadoop implements Native.Framework {
    private static final String SPEC = "newt.dama.spec";
    private static final String EXECUTABLE = "newt.dama.executable";
    private static final String SLICES = "newt.dama.slices";

    private final Configuration settings = new JobConf(OnHadoop.class);
    private final int parts;
    private final FileSystem files;
    private final Path directory;
    private URI shipped;
    private Path slices;
    private int jobs;
    private volatile Job running;

    private OnHadoop(String[] arguments) throws Exception {
        for (String name : System.getProperties().stringPropertyNames()) {
            if (name.startsWith("dama.")) {
                settings.set(name.substring("dama.".length()), System.getProperty(name));
            }
        }
        parts = Integer.parseInt(arguments[0]);
        files = FileSystem.get(settings);
        directory = files.makeQualified(new Path(arguments[1]));
        settings.set(EXECUTABLE, arguments[2]);
        if (!settings.get("mapreduce.framework.name").equals("local")) {
            Path copy = new Path(directory, Native.SHIPPED);
            files.copyFromLocalFile(new Path(new File(arguments[2]).toURI()), copy);
            shipped = copy.toUri();
            settings.set(EXECUTABLE, "./" + Native.SHIPPED);
        } else if (!files.getScheme().equals("file")) {
            System.out.println("note: this cluster's mapreduce.framework.name is local, so Hadoop's tasks ran here");
        }
    }

    public static void main(String[] arguments) throws Exception {
        OnHadoop framework = new OnHadoop(arguments);
        // The hook runs before Hadoop closes its file systems, even if the run is stopped at its time limit.
        ShutdownHookManager.get().addShutdownHook(framework::cleanUp, FileSystem.SHUTDOWN_HOOK_PRIORITY + 1);
        Native.drive(Arrays.asList(arguments).subList(2, arguments.length), framework);
        System.exit(0);
    }

    private void cleanUp() {
        try {
            Job job = running;
            if (job != null) {
                job.killJob();
            }
            files.delete(directory, true);
        } catch (IOException error) {
            System.err.println("cleaning up: " + error);
        }
    }

    @Override
    public void begin(int count) throws IOException {
        settings.setInt(SLICES, count);
        slices = new Path(directory, "empty");
        for (int part = 0, slice = 0; part < parts; part++) {
            try (SequenceFile.Writer writer = SequenceFile.createWriter(settings,
                    SequenceFile.Writer.file(new Path(slices, "part-" + part)),
                    SequenceFile.Writer.keyClass(IntWritable.class),
                    SequenceFile.Writer.valueClass(BytesWritable.class))) {
                for (; slice < count && Native.owner(slice, count, parts) == part; slice++) {
                    writer.append(new IntWritable(slice), new BytesWritable());
                }
            }
        }
    }

    @Override
    public List<byte[]> run(Native.OutputKind kind, boolean hasReducers, byte[] spec) throws Exception {
        Path output = new Path(directory, "job-" + ++jobs);
        Path specFile = output.suffix(".spec");
        try (OutputStream stream = files.create(specFile)) {
            stream.write(spec);
        }
        Job job = Job.getInstance(settings, "DAMA " + jobs);
        job.getConfiguration().set(SPEC, specFile.toString());
        if (shipped != null) {
            job.addCacheFile(shipped);
        }
        job.setInputFormatClass(SequenceFileInputFormat.class);
        SequenceFileInputFormat.addInputPath(job, slices);
        // Files are not split, so that the number of map tasks equals the number of processes.
        SequenceFileInputFormat.setMinInputSplitSize(job, Long.MAX_VALUE);
        job.setMapperClass(NativeMapper.class);
        job.setPartitionerClass(SlicePartitioner.class);
        job.setReducerClass(NativeReducer.class);
        job.setNumReduceTasks(hasReducers ? parts : 0);
        job.setOutputKeyClass(IntWritable.class);
        job.setOutputValueClass(BytesWritable.class);
        job.setOutputFormatClass(SequenceFileOutputFormat.class);
        SequenceFileOutputFormat.setOutputPath(job, output);
        job.submit();
        running = job;
        boolean succeeded = job.waitForCompletion(false);
        running = null;
        if (!succeeded) {
            throw new IOException(job.getJobID() + " failed: " + job.getStatus().getFailureInfo());
        }
        files.delete(specFile, false);
        List<byte[]> collected = new ArrayList<>();
        if (kind == Native.OutputKind.SLICES) {
            files.delete(slices, true);
            slices = output;
        } else if (kind == Native.OutputKind.COLLECTED) {
            read(output, collected);
            files.delete(output, true);
        }
        return collected;
    }

    private void read(Path output, List<byte[]> records) throws IOException {
        for (FileStatus part : files.listStatus(output, path -> path.getName().startsWith("part-"))) {
            try (SequenceFile.Reader reader = new SequenceFile.Reader(settings, SequenceFile.Reader.file(part.getPath()))) {
                for (BytesWritable record = new BytesWritable(); reader.next(new IntWritable(), record); ) {
                    records.add(record.copyBytes());
                }
            }
        }
    }

    private static Native task(Configuration settings) throws IOException {
        Path file = new Path(settings.get(SPEC));
        FileSystem files = file.getFileSystem(settings);
        byte[] spec = new byte[Math.toIntExact(files.getFileStatus(file).getLen())];
        try (InputStream stream = files.open(file)) {
            IOUtils.readFully(stream, spec, 0, spec.length);
        }
        return Native.task(settings.get(EXECUTABLE), spec);
    }

    public static final class NativeMapper extends Mapper<IntWritable, BytesWritable, IntWritable, BytesWritable> {
        @Override
        public void run(Context context) throws IOException, InterruptedException {
            try (Native task = task(context.getConfiguration())) {
                while (context.nextKeyValue()) {
                    task.map(context.getCurrentKey().get(), context.getCurrentValue().copyBytes(),
                            (to, record) -> context.write(new IntWritable(to), new BytesWritable(record)));
                }
            }
        }
    }

    public static final class NativeReducer extends Reducer<IntWritable, BytesWritable, IntWritable, BytesWritable> {
        @Override
        public void run(Context context) throws IOException, InterruptedException {
            try (Native task = task(context.getConfiguration())) {
                while (context.nextKey()) {
                    int slice = context.getCurrentKey().get();
                    List<byte[]> records = new ArrayList<>();
                    context.getValues().forEach(record -> records.add(record.copyBytes()));
                    task.reduce(slice, records, (to, record) -> context.write(new IntWritable(to), new BytesWritable(record)));
                }
            }
        }
    }

    public static final class SlicePartitioner extends Partitioner<IntWritable, BytesWritable> implements Configurable {
        private Configuration settings;

        @Override
        public int getPartition(IntWritable slice, BytesWritable record, int parts) {
            return Native.owner(slice.get(), settings.getInt(SLICES, 1), parts);
        }

        @Override
        public void setConf(Configuration settings) {
            this.settings = settings;
        }

        @Override
        public Configuration getConf() {
            return settings;
        }
    }
}
