import com.alibaba.fastjson.JSONObject;
import java.util.List;
import org.apache.rocketmq.client.exception.MQClientException;
import org.apache.rocketmq.client.producer.DefaultMQProducer;
import org.apache.rocketmq.common.message.MessageExt;

/** Looks messages up by key, by the client's id or by the broker's. */
@SuppressWarnings("deprecation")
class Queries {
    private static final int NO_MESSAGE = 208;

    static Object find(DefaultMQProducer client, JSONObject request) throws Exception {
        String topic = request.getString("topic"), key = request.getString("key");
        try {
            List<MessageExt> found = switch (request.getString("by")) {
                case "key" -> client.queryMessage(topic, key, request.getIntValue("limit"),
                    request.getLongValue("begin"), request.getLongValue("end")).getMessageList();
                // Not viewMessage, which would first read this id as an address and dial it.
                case "id" -> List.of(client.getDefaultMQProducerImpl().queryMessageByUniqKey(topic, key));
                case "offset_id" -> List.of(client.viewMessage(topic, key));
                default -> throw new IllegalArgumentException("unknown query in " + request);
            };
            return Receiver.describe(found);
        } catch (MQClientException e) {
            if (e.getResponseCode() == NO_MESSAGE) return List.of();
            throw e;
        }
    }
}
