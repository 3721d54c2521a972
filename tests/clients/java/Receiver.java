import com.alibaba.fastjson.JSONObject;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.rocketmq.client.consumer.DefaultLitePullConsumer;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.MessageSelector;
import org.apache.rocketmq.client.consumer.PullResult;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.consumer.listener.ConsumeOrderlyStatus;
import org.apache.rocketmq.client.consumer.listener.MessageListenerConcurrently;
import org.apache.rocketmq.client.consumer.listener.MessageListenerOrderly;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageClientExt;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.common.message.MessageQueue;

/** At most one subscription, whose messages are kept until they are asked for, and single pulls. */
@SuppressWarnings("deprecation")
class Receiver {
    private final String nameserver;
    private final BlockingQueue<Object> inbox = new LinkedBlockingQueue<>();
    private final Set<String> failedOnce = ConcurrentHashMap.newKeySet();
    private DefaultMQPushConsumer push;
    private DefaultLitePullConsumer lite;
    private org.apache.rocketmq.client.consumer.DefaultMQPullConsumer puller;

    Receiver(String nameserver) {
        this.nameserver = nameserver;
    }

    Object subscribe(JSONObject request) throws Exception {
        if (push != null || lite != null) throw new IllegalStateException("already subscribed");
        String style = request.getString("style"), topic = request.getString("topic");
        String filter = request.getString("filter");
        MessageSelector selector =
            request.getBooleanValue("sql") ? MessageSelector.bySql(filter) : MessageSelector.byTag(filter);
        ConsumeFromWhere from = request.getBooleanValue("from_last")
            ? ConsumeFromWhere.CONSUME_FROM_LAST_OFFSET : ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET;
        if (style.equals("lite")) {
            lite = new DefaultLitePullConsumer(request.getString("group"));
            lite.setNamesrvAddr(nameserver);
            lite.setConsumeFromWhere(from);
            lite.subscribe(topic, selector);
            lite.start();
            return true;
        }
        DefaultMQPushConsumer consumer = new DefaultMQPushConsumer(request.getString("group"));
        consumer.setNamesrvAddr(nameserver);
        consumer.setConsumeFromWhere(from);
        consumer.subscribe(topic, selector);
        if (style.equals("broadcast")) {
            // The enum's package differs between 4.9 and 5.x, so it cannot be imported.
            consumer.setMessageModel(Enum.valueOf(consumer.getMessageModel().getDeclaringClass(), "BROADCASTING"));
        }
        if (style.equals("orderly")) {
            consumer.registerMessageListener((MessageListenerOrderly) (messages, context) -> {
                inbox.addAll(describe(messages));
                return ConsumeOrderlyStatus.SUCCESS;
            });
        } else {
            consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
                if (style.equals("failing") && failedOnce.add(messages.get(0).getMsgId())) {
                    return ConsumeConcurrentlyStatus.RECONSUME_LATER;
                }
                inbox.addAll(describe(messages));
                return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
            });
        }
        consumer.start();
        push = consumer;
        return true;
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
            puller = new org.apache.rocketmq.client.consumer.DefaultMQPullConsumer("pullers");
            puller.setNamesrvAddr(nameserver);
            puller.start();
        }
        MessageQueue queue = Sender.queue(request);
        PullResult result =
            puller.pullBlockIfNotFound(queue, request.getString("filter"), request.getLongValue("offset"), 32);
        return Map.of("status", result.getPullStatus().name(), "next", result.getNextBeginOffset(),
            "min", result.getMinOffset(), "max", result.getMaxOffset(),
            "messages", describe(Objects.requireNonNullElse(result.getMsgFoundList(), List.of())));
    }

    private static List<Map<String, Object>> describe(List<MessageExt> messages) {
        return messages.stream().map(message -> {
            Map<String, Object> fields = new HashMap<>();
            fields.put("topic", message.getTopic());
            fields.put("queue", Map.of("broker", message.getBrokerName(), "id", message.getQueueId()));
            fields.put("offset", message.getQueueOffset());
            fields.put("id", message.getMsgId());
            fields.put("offset_id", ((MessageClientExt) message).getOffsetMsgId());
            fields.put("body", new String(message.getBody(), StandardCharsets.UTF_8));
            fields.put("flag", message.getFlag());
            fields.put("properties", new HashMap<>(message.getProperties()));
            fields.put("stored_size", message.getStoreSize());
            fields.put("store_time", message.getStoreTimestamp());
            return fields;
        }).toList();
    }
}
