import com.alibaba.fastjson.JSONObject;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageClientExt;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** At most one subscription, whose messages are kept until they are asked for, and single pulls. */
@SuppressWarnings("deprecation")
class Receiver {
    private final Settings settings;
    private final Sender sender;
    private final BlockingQueue<Object> inbox = new LinkedBlockingQueue<>();
    private DefaultMQPushConsumer push;
    private DefaultLitePullConsumer lite;
    private org.apache.rocketmq.client.consumer.DefaultMQPullConsumer puller;

    Receiver(Settings settings, Sender sender) {
        this.settings = settings;
        this.sender = sender;
    }

    Object subscribe(JSONObject request) throws Exception {
        if (push != null || lite != null) throw new IllegalStateException("already subscribed");
        String style = request.getString("style"), topic = request.getString("topic");
        String group = request.getString("group"), filter = request.getString("filter");
        MessageSelector selector =
            request.getBooleanValue("sql") ? MessageSelector.bySql(filter) : MessageSelector.byTag(filter);
        ConsumeFromWhere from = request.getBooleanValue("from_last")
            ? ConsumeFromWhere.CONSUME_FROM_LAST_OFFSET : ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET;
        if (style.equals("lite")) {
            DefaultLitePullConsumer consumer = settings.apply(new DefaultLitePullConsumer(group, settings.signer));
            consumer.setConsumeFromWhere(from);
            consumer.subscribe(topic, selector);
            consumer.start();
            lite = consumer;
            return true;
        }
        DefaultMQPushConsumer consumer = new DefaultMQPushConsumer(group, settings.signer,
            new AllocateMessageQueueAveragely(), settings.traced, null);
        settings.apply(consumer);
        if (request.get("max_retries") != null) consumer.setMaxReconsumeTimes(request.getIntValue("max_retries"));
        consumer.setConsumeFromWhere(from);
        consumer.subscribe(topic, selector);
        if (style.equals("broadcast")) {
            // The enum's package differs between 4.9 and 5.x, so it cannot be imported.
            consumer.setMessageModel(Enum.valueOf(consumer.getMessageModel().getDeclaringClass(), "BROADCASTING"));
        }
        if (style.equals("assigned")) {
            // 4.9 has no such method.
            consumer.getClass().getMethod("setClientRebalance", boolean.class).invoke(consumer, false);
        }
        if (style.equals("orderly")) {
            consumer.registerMessageListener((MessageListenerOrderly) (messages, context) -> {
                inbox.addAll(describe(messages));
                return fails(messages.get(0))
                    ? ConsumeOrderlyStatus.SUSPEND_CURRENT_QUEUE_A_MOMENT : ConsumeOrderlyStatus.SUCCESS;
            });
        } else {
            consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
                MessageExt message = messages.get(0);
                if (style.equals("replying")) message.putUserProperty("replied", sender.reply(message));
                inbox.addAll(describe(messages));
                if (!fails(message)) return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
                context.setDelayLevelWhenNextConsume(number(message, "retryLevel"));
                return ConsumeConcurrentlyStatus.RECONSUME_LATER;
            });
        }
        consumer.start();
        push = consumer;
        return true;
    }

    private static boolean fails(MessageExt message) {
        return message.getReconsumeTimes() < number(message, "failures");
    }

    private static int number(MessageExt message, String property) {
        return Integer.parseInt(message.getProperties().getOrDefault(property, "0"));
    }

    Object received() {
        for (List<MessageExt> polled; lite != null && !(polled = lite.poll(1)).isEmpty(); ) {
            inbox.addAll(describe(polled));
        }
        List<Object> messages = new ArrayList<>();
        inbox.drainTo(messages);
        return messages;
    }

    Object unsubscribe() {
        if (push != null) push.shutdown();
        if (lite != null) {
            lite.commitSync();
            lite.shutdown();
        }
        push = null;
        lite = null;
        return true;
    }

    Object pull(JSONObject request) throws Exception {
        if (puller == null) {
            puller = new org.apache.rocketmq.client.consumer.DefaultMQPullConsumer("pullers", settings.signer);
            settings.apply(puller).start();
        }
        MessageQueue queue = Sender.queue(request);
        PullResult result =
            puller.pullBlockIfNotFound(queue, request.getString("filter"), request.getLongValue("offset"), 32);
        return Map.of("status", result.getPullStatus().name(), "next", result.getNextBeginOffset(),
            "min", result.getMinOffset(), "max", result.getMaxOffset(),
            "messages", describe(Objects.requireNonNullElse(result.getMsgFoundList(), List.of())));
    }

    static List<Map<String, Object>> describe(List<MessageExt> messages) {
        return messages.stream().map(message -> {
            Map<String, Object> fields = new HashMap<>();
            fields.put("topic", message.getTopic());
            String broker = Objects.requireNonNullElse(message.getBrokerName(), "");
            fields.put("queue", Map.of("broker", broker, "id", message.getQueueId()));
            fields.put("offset", message.getQueueOffset());
            fields.put("id", message.getMsgId());
            fields.put("offset_id",
                message instanceof MessageClientExt own ? own.getOffsetMsgId() : message.getMsgId());
            fields.put("body", new String(message.getBody(), StandardCharsets.UTF_8));
            fields.put("flag", message.getFlag());
            fields.put("properties", new HashMap<>(message.getProperties()));
            fields.put("stored_size", message.getStoreSize());
            fields.put("store_time", message.getStoreTimestamp());
            fields.put("born_time", message.getBornTimestamp());
            fields.put("arrival_time", System.currentTimeMillis());
            fields.put("retries", message.getReconsumeTimes());
            return fields;
        }).toList();
    }
}
