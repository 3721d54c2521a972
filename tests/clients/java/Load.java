import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.Random;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.client.producer.SendCallback;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.producer.SendStatus;
import org.apache.rocketmq.common.message.Message;

/**
 * The benchmark's producer. For each line "sync|async SECONDS" it sends 1 KiB messages as fast as they are
 * acknowledged, and then prints how many were and how many were not.
 */
public class Load implements SendCallback {
    private static final int THREADS = 16, WINDOW = 256;

    private final AtomicLong acknowledged = new AtomicLong(), failed = new AtomicLong();
    private final Semaphore window = new Semaphore(WINDOW);

    public static void main(String[] args) throws Exception {
        // With an empty address the client would ask an outside host for one.
        if (args.length != 2 || args[0].isBlank()) throw new IllegalArgumentException("usage: Load NAMESERVER TOPIC");
        DefaultMQProducer producer = new DefaultMQProducer("load");
        producer.setNamesrvAddr(args[0]);
        // A hidden retry would hide a refusal.
        producer.setRetryTimesWhenSendFailed(0);
        producer.setRetryTimesWhenSendAsyncFailed(0);
        producer.start();
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = requests.readLine()) != null; ) {
            String[] words = line.split(" ");
            System.out.println(new Load().run(producer, args[1], words[0].equals("async"), Long.parseLong(words[1])));
        }
        Runtime.getRuntime().halt(0);
    }

    private String run(DefaultMQProducer producer, String topic, boolean async, long seconds) throws Exception {
        byte[] body = new byte[1024];
        new Random(0).nextBytes(body);
        long end = System.nanoTime() + seconds * 1_000_000_000;
        List<Thread> senders = new ArrayList<>();
        for (int i = 0; i < (async ? 1 : THREADS); i++) {
            senders.add(new Thread(() -> {
                while (System.nanoTime() < end) {
                    window.acquireUninterruptibly();
                    try {
                        if (async) producer.send(new Message(topic, body), this);
                        else onSuccess(producer.send(new Message(topic, body)));
                    } catch (Exception e) {
                        onException(e);
                    }
                }
            }));
        }
        senders.forEach(Thread::start);
        for (Thread sender : senders) sender.join();
        window.acquire(WINDOW);
        return acknowledged + " " + failed;
    }

    @Override
    public void onSuccess(SendResult result) {
        (result.getSendStatus() == SendStatus.SEND_OK ? acknowledged : failed).incrementAndGet();
        window.release();
    }

    @Override
    public void onException(Throwable error) {
        if (failed.incrementAndGet() == 1) error.printStackTrace();
        window.release();
    }
}
