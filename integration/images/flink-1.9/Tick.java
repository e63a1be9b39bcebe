import java.util.Collections;
import java.util.List;
import org.apache.flink.streaming.api.checkpoint.ListCheckpointed;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.DiscardingSink;
import org.apache.flink.streaming.api.functions.source.SourceFunction;

/** A job that counts slowly for ever, and checkpoints its position. Flink 1.9's own sequence is held whole in memory. */
public class Tick implements SourceFunction<Long>, ListCheckpointed<Long> {
    private volatile boolean isCancelled;
    private long position;

    public void run(SourceContext<Long> context) throws Exception {
        while (!isCancelled) {
            synchronized (context.getCheckpointLock()) {
                context.collect(position++);
            }
            Thread.sleep(50);
        }
    }

    public void cancel() {
        isCancelled = true;
    }

    public List<Long> snapshotState(long checkpoint, long time) {
        return Collections.singletonList(position);
    }

    public void restoreState(List<Long> state) {
        position = state.get(0);
    }

    public static void main(String[] arguments) throws Exception {
        StreamExecutionEnvironment environment = StreamExecutionEnvironment.getExecutionEnvironment();
        environment.enableCheckpointing(500L);
        environment.addSource(new Tick()).addSink(new DiscardingSink<Long>());
        environment.execute("tick");
    }
}
