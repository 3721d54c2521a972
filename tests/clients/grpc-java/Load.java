import com.alibaba.fastjson.JSONObject;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.message.Message;
import org.apache.rocketmq.client.apis.producer.Producer;

/** The benchmark's clients. */
class Load {
    private static final AtomicLong consumed = new AtomicLong();
    private static Producer producer;
    private static Object consumer;

    /** Sends 1 KiB messages for "seconds", with "window" in flight. Returns how many were acknowledged, and how many not. */
    static Object flood(ClientConfiguration configuration, JSONObject request) throws Exception {
        // A hidden retry would hide a refusal.
        if (producer == null) {
            producer = Driver.SDK.newProducerBuilder().setClientConfiguration(configuration).setMaxAttempts(1).build();
        }
        byte[] body = new byte[1024];
        new Random(0).nextBytes(body);
        Message message = Driver.SDK.newMessageBuilder().setTopic(request.getString("topic")).setBody(body).build();
        AtomicLong acknowledged = new AtomicLong(), failed = new AtomicLong();
        Semaphore window = new Semaphore(request.getIntValue("window"));
        for (long end = System.nanoTime() + request.getLongValue("seconds") * 1_000_000_000; System.nanoTime() < end; ) {
            window.acquire();
            producer.sendAsync(message).whenComplete((receipt, error) -> {
                (error == null ? acknowledged : failed).incrementAndGet();
                window.release();
            });
        }
        window.acquire(request.getIntValue("window"));
        return List.of(acknowledged.get(), failed.get());
    }

    /** Starts a push consumer, unless it runs. Returns how many messages it has had. */
    static Object drain(ClientConfiguration configuration, JSONObject request) throws Exception {
        if (consumer == null) {
            consumer = Driver.SDK.newPushConsumerBuilder()
                    .setClientConfiguration(configuration)
                    .setConsumerGroup(request.getString("group"))
                    .setSubscriptionExpressions(Map.of(request.getString("topic"), FilterExpression.SUB_ALL))
                    .setMessageListener(message -> {
                        consumed.incrementAndGet();
                        return ConsumeResult.SUCCESS;
                    })
                    .build();
        }
        return consumed.get();
    }
}
