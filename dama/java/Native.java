import java.io.BufferedInputStream;
import java.io.BufferedOutputStream;
import java.io.Closeable;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;

/**
 * The connection to a NEWT child process, which knows the model, so that the Java engines only move opaque records.
 * The Rust side is src/engines/pipe.rs.
 *
 * <p>On the pipe, a number is 32-bit and big-endian, a record is its length and its bytes, and a list is its length
 * and its records.
 *
 * <p>A driver process first writes the number of slices. For each job, it writes the output's kind, whether the job
 * has reducers, and the job's spec, and reads the list of collected records. Finally it writes END and the outcome.
 *
 * <p>A task process first reads the job's spec. For each call, it reads 0 (map) or 1 (reduce), a slice's index and a
 * list of records. It answers with pairs of a slice's index and a record, followed by END.
 */
final class Native implements Closeable {
    /** What happens to a job's output: it replaces the slices, the driver collects it, or it is written to files. */
    enum OutputKind { SLICES, COLLECTED, STORED }

    interface Framework {
        /** Makes the first job's input: an empty record for each slice. */
        void begin(int slices) throws Exception;

        /** Runs one job. Returns its output if the kind is COLLECTED, and otherwise an empty list. */
        List<byte[]> run(OutputKind kind, boolean hasReducers, byte[] spec) throws Exception;
    }

    interface Receiver {
        void take(int slice, byte[] record) throws IOException, InterruptedException;
    }

    /** The executable's name in a YARN container's directory. */
    static final String SHIPPED = "newt-dama";
    private static final int END = -1;

    private final Process process;
    private final DataInputStream in;
    private final DataOutputStream out;

    private Native(List<String> command) throws IOException {
        process = new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT).start();
        in = new DataInputStream(new BufferedInputStream(process.getInputStream(), 1 << 16));
        out = new DataOutputStream(new BufferedOutputStream(process.getOutputStream(), 1 << 16));
    }

    /** Starts a driver process, runs the jobs that it asks for, and prints the model's outcome. */
    static void drive(List<String> command, Framework framework) throws Exception {
        try (Native driver = new Native(command)) {
            framework.begin(driver.in.readInt());
            for (int kind; (kind = driver.in.readInt()) != END; ) {
                boolean hasReducers = driver.in.readInt() == 1;
                driver.send(framework.run(OutputKind.values()[kind], hasReducers, driver.record()));
            }
            System.out.println(new String(driver.record(), StandardCharsets.UTF_8));
        }
    }

    static Native task(String executable, byte[] spec) throws IOException {
        Native task = new Native(Arrays.asList(executable, "dama", "process", "task"));
        task.out.writeInt(spec.length);
        task.out.write(spec);
        return task;
    }

    /** Returns the partition that holds a slice. */
    static int owner(int slice, int slices, int parts) {
        return (int) ((long) slice * parts / slices);
    }

    void map(int slice, byte[] record, Receiver receiver) throws IOException, InterruptedException {
        call(0, slice, record.length == 0 ? Collections.<byte[]>emptyList() : Collections.singletonList(record), receiver);
    }

    void reduce(int slice, List<byte[]> records, Receiver receiver) throws IOException, InterruptedException {
        call(1, slice, records, receiver);
    }

    private void call(int function, int slice, List<byte[]> records, Receiver receiver)
            throws IOException, InterruptedException {
        out.writeInt(function);
        out.writeInt(slice);
        send(records);
        for (int to; (to = in.readInt()) != END; ) {
            receiver.take(to, record());
        }
    }

    private void send(List<byte[]> records) throws IOException {
        out.writeInt(records.size());
        for (byte[] record : records) {
            out.writeInt(record.length);
            out.write(record);
        }
        out.flush();
    }

    private byte[] record() throws IOException {
        byte[] record = new byte[in.readInt()];
        in.readFully(record);
        return record;
    }

    @Override
    public void close() {
        process.destroy();
    }
}
