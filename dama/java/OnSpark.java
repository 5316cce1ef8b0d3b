import java.util.ArrayList;
import java.util.Arrays;
import java.util.Collections;
import java.util.Iterator;
import java.util.List;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.BytesWritable;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.mapreduce.lib.output.SequenceFileOutputFormat;
import org.apache.spark.Partitioner;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaPairRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.broadcast.Broadcast;
import org.apache.spark.storage.StorageLevel;
import scala.Tuple2;

/**
 * Runs a model on Spark, with the slices in a cached RDD. The arguments are the number of processes, a working
 * directory, and the driver's command.
 */
public final class OnSpark implements Native.Framework {
    private final JavaSparkContext spark;
    private final int parts;
    private final Path directory;
    private final String executable;
    private SlicePartitioner partitioner;
    private JavaPairRDD<Integer, byte[]> slices;
    private int generations;

    /** A long lineage overflows the stack, so it is cut after the slices have been replaced this many times. */
    private static final int MAX_LINEAGE_JOBS = 50;

    private OnSpark(JavaSparkContext spark, String[] arguments) {
        this.spark = spark;
        parts = Integer.parseInt(arguments[0]);
        directory = new Path(arguments[1]);
        executable = spark.isLocal() ? arguments[2] : "./" + Native.SHIPPED;
    }

    public static void main(String[] arguments) throws Exception {
        try (JavaSparkContext spark = new JavaSparkContext(new SparkConf().setAppName("DAMA"))) {
            spark.setLogLevel("WARN");
            OnSpark framework = new OnSpark(spark, arguments);
            try {
                Native.drive(Arrays.asList(arguments).subList(2, arguments.length), framework);
            } finally {
                framework.directory.getFileSystem(spark.hadoopConfiguration()).delete(framework.directory, true);
            }
        }
    }

    @Override
    public void begin(int count) {
        List<Tuple2<Integer, byte[]>> empty = new ArrayList<>();
        for (int slice = 0; slice < count; slice++) {
            empty.add(new Tuple2<>(slice, new byte[0]));
        }
        partitioner = new SlicePartitioner(count, parts);
        slices = spark.parallelizePairs(empty, parts);
    }

    @Override
    public List<byte[]> run(Native.OutputKind kind, boolean hasReducers, byte[] bytes) {
        // The lambdas must not capture `this`, which is not serializable.
        String executable = this.executable;
        Broadcast<byte[]> spec = spark.broadcast(bytes);
        JavaPairRDD<Integer, byte[]> output = slices.mapPartitionsToPair(part -> map(executable, spec.value(), part));
        if (hasReducers) {
            output = output.groupByKey(partitioner).mapPartitionsToPair(part -> reduce(executable, spec.value(), part));
        }
        if (kind == Native.OutputKind.COLLECTED) {
            return output.values().collect();
        }
        if (kind == Native.OutputKind.STORED) {
            output.mapToPair(pair -> new Tuple2<>(new IntWritable(pair._1()), new BytesWritable(pair._2())))
                    .saveAsNewAPIHadoopFile(new Path(directory, "stored").toString(), IntWritable.class,
                            BytesWritable.class, SequenceFileOutputFormat.class);
            return Collections.emptyList();
        }
        output.persist(StorageLevel.MEMORY_AND_DISK());
        if (++generations % MAX_LINEAGE_JOBS == 0) {
            output.rdd().localCheckpoint();
        }
        output.count();
        slices.unpersist(false);
        slices = output;
        return Collections.emptyList();
    }

    private static Iterator<Tuple2<Integer, byte[]>> map(
            String executable, byte[] spec, Iterator<Tuple2<Integer, byte[]>> part) throws Exception {
        List<Tuple2<Integer, byte[]>> output = new ArrayList<>();
        try (Native task = Native.task(executable, spec)) {
            while (part.hasNext()) {
                Tuple2<Integer, byte[]> slice = part.next();
                task.map(slice._1(), slice._2(), (to, record) -> output.add(new Tuple2<>(to, record)));
            }
        }
        return output.iterator();
    }

    private static Iterator<Tuple2<Integer, byte[]>> reduce(
            String executable, byte[] spec, Iterator<Tuple2<Integer, Iterable<byte[]>>> part) throws Exception {
        List<Tuple2<Integer, byte[]>> output = new ArrayList<>();
        try (Native task = Native.task(executable, spec)) {
            while (part.hasNext()) {
                Tuple2<Integer, Iterable<byte[]>> group = part.next();
                List<byte[]> records = new ArrayList<>();
                group._2().forEach(records::add);
                task.reduce(group._1(), records, (to, record) -> output.add(new Tuple2<>(to, record)));
            }
        }
        return output.iterator();
    }

    private static final class SlicePartitioner extends Partitioner {
        private final int slices;
        private final int parts;

        SlicePartitioner(int slices, int parts) {
            this.slices = slices;
            this.parts = parts;
        }

        @Override
        public int numPartitions() {
            return parts;
        }

        @Override
        public int getPartition(Object slice) {
            return Native.owner((Integer) slice, slices, parts);
        }
    }
}
