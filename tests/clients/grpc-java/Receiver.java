import com.alibaba.fastjson.JSONObject;
import java.io.Closeable;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientException;
import org.apache.rocketmq.client.apis.consumer.ConsumeResult;
import org.apache.rocketmq.client.apis.consumer.FilterExpression;
import org.apache.rocketmq.client.apis.consumer.FilterExpressionType;
import org.apache.rocketmq.client.apis.consumer.SimpleConsumer;
import org.apache.rocketmq.client.apis.message.MessageView;
import org.apache.rocketmq.client.java.message.MessageViewImpl;

/** A simple or a push consumer. The latter fails a message "failures" times, and takes "work_ms" over it. */
class Receiver {
    private final ClientConfiguration configuration;
    private final BlockingQueue<Object> inbox = new LinkedBlockingQueue<>();
    /** By id and attempt. */
    private final Map<String, MessageView> unsettled = new HashMap<>();
    private Closeable consumer;

    Receiver(ClientConfiguration configuration) {
        this.configuration = configuration;
    }

    Object subscribe(JSONObject request) throws ClientException {
        FilterExpressionType type = request.getBooleanValue("sql") ? FilterExpressionType.SQL92 : FilterExpressionType.TAG;
        var topics = Map.of(request.getString("topic"), new FilterExpression(request.getString("filter"), type));
        String group = request.getString("group");
        consumer = request.getString("style").equals("push")
                ? Driver.SDK.newPushConsumerBuilder().setClientConfiguration(configuration).setConsumerGroup(group)
                        .setSubscriptionExpressions(topics).setMessageListener(this::consume).build()
                : Driver.SDK.newSimpleConsumerBuilder().setClientConfiguration(configuration).setConsumerGroup(group)
                        .setSubscriptionExpressions(topics).setAwaitDuration(Duration.ofSeconds(1)).build();
        return true;
    }

    private ConsumeResult consume(MessageView message) {
        inbox.add(describe(message));
        try {
            Thread.sleep(Long.parseLong(message.getProperties().getOrDefault("work_ms", "0")));
        } catch (InterruptedException e) {
            return ConsumeResult.FAILURE;
        }
        int failures = Integer.parseInt(message.getProperties().getOrDefault("failures", "0"));
        return message.getDeliveryAttempt() <= failures ? ConsumeResult.FAILURE : ConsumeResult.SUCCESS;
    }

    Object received() throws ClientException {
        List<Object> messages = new ArrayList<>();
        inbox.drainTo(messages);
        if (consumer instanceof SimpleConsumer simple) {
            for (MessageView message : simple.receive(32, Duration.ofMinutes(10))) {
                unsettled.put(message.getMessageId() + " " + message.getDeliveryAttempt(), message);
                messages.add(describe(message));
            }
        }
        return messages;
    }

    Object settle(JSONObject request) throws ClientException {
        MessageView message = unsettled.get(request.getString("id") + " " + request.getIntValue("attempt"));
        Long seconds = request.getLong("invisible_s");
        if (seconds == null) ((SimpleConsumer) consumer).ack(message);
        else ((SimpleConsumer) consumer).changeInvisibleDuration(message, Duration.ofSeconds(seconds));
        return true;
    }

    /** In the background, because a push consumer first waits for its open receive. */
    Object unsubscribe() {
        Closeable closing = consumer;
        new Thread(() -> {
            try {
                closing.close();
            } catch (IOException e) {
                e.printStackTrace();
            }
        }).start();
        return true;
    }

    private static Object describe(MessageView message) {
        if (((MessageViewImpl) message).isCorrupted()) throw new IllegalStateException("the SDK finds it corrupted: " + message);
        JSONObject described = new JSONObject();
        described.put("id", message.getMessageId().toString());
        described.put("attempt", message.getDeliveryAttempt());
        described.put("arrival_ms", System.currentTimeMillis());
        described.put("topic", message.getTopic());
        described.put("body", StandardCharsets.UTF_8.decode(message.getBody()).toString());
        described.put("tag", message.getTag().orElse(null));
        described.put("keys", new ArrayList<>(message.getKeys()));
        described.put("properties", new HashMap<>(message.getProperties()));
        described.put("group", message.getMessageGroup().orElse(null));
        described.put("deliver_ms", message.getDeliveryTimestamp().orElse(null));
        return described;
    }
}
