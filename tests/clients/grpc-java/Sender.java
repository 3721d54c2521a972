import com.alibaba.fastjson.JSONObject;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.Objects;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientException;
import org.apache.rocketmq.client.apis.message.MessageBuilder;
import org.apache.rocketmq.client.apis.producer.Producer;
import org.apache.rocketmq.client.apis.producer.SendReceipt;
import org.apache.rocketmq.client.apis.producer.Transaction;
import org.apache.rocketmq.client.apis.producer.TransactionResolution;

/** One producer. Asked about a transaction, it answers with the message's property "verdict". */
class Sender {
    private final ClientConfiguration configuration;
    private Producer producer;

    Sender(ClientConfiguration configuration) {
        this.configuration = configuration;
    }

    Object send(JSONObject request) throws ClientException {
        MessageBuilder message = Driver.SDK.newMessageBuilder()
                .setTopic(request.getString("topic"))
                .setBody(request.getString("body").getBytes(StandardCharsets.UTF_8))
                .setKeys(request.getJSONArray("keys").toArray(new String[0]));
        request.getJSONObject("properties").forEach((name, value) -> message.addProperty(name, (String) value));
        if (request.getString("tag") != null) message.setTag(request.getString("tag"));
        if (request.getString("group") != null) message.setMessageGroup(request.getString("group"));
        if (request.getLong("deliver_ms") != null) message.setDeliveryTimestamp(request.getLong("deliver_ms"));
        String end = request.getString("transaction");
        Transaction transaction = end == null ? null : producer().beginTransaction();
        SendReceipt receipt = end == null ? producer().send(message.build()) : producer().send(message.build(), transaction);
        if ("commit".equals(end)) transaction.commit();
        if ("rollback".equals(end)) transaction.rollback();
        return Map.of("id", receipt.getMessageId().toString(), "recall_handle", Objects.toString(receipt.getRecallHandle(), ""));
    }

    Object recall(JSONObject request) throws ClientException {
        return producer().recallMessage(request.getString("topic"), request.getString("handle")).getMessageId().toString();
    }

    Object declare(JSONObject request) throws ClientException {
        producer = start(request.getString("topic"));
        return true;
    }

    private Producer producer() throws ClientException {
        return producer != null ? producer : (producer = start());
    }

    private Producer start(String... topics) throws ClientException {
        return Driver.SDK.newProducerBuilder()
                .setTopics(topics)
                .setClientConfiguration(configuration)
                .setTransactionChecker(half -> TransactionResolution.valueOf(half.getProperties().getOrDefault("verdict", "UNKNOWN")))
                .build();
    }
}
