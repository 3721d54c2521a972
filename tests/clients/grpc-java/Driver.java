import com.alibaba.fastjson.JSONObject;
import java.time.Duration;
import org.apache.rocketmq.client.apis.ClientConfiguration;
import org.apache.rocketmq.client.apis.ClientConfigurationBuilder;
import org.apache.rocketmq.client.apis.ClientServiceProvider;
import org.apache.rocketmq.client.apis.StaticSessionCredentialsProvider;
import org.apache.rocketmq.client.java.misc.MetadataUtils;

/** Drives the official gRPC SDK for Java. */
public class Driver {
    static final ClientServiceProvider SDK = ClientServiceProvider.loadService();
    private final Traffic traffic = new Traffic();
    private ClientConfiguration configuration;
    private Sender sender;
    private Receiver receiver;

    public static void main(String[] args) throws Exception {
        if (args.length != 1) throw new IllegalArgumentException("usage: Driver ENDPOINT");
        Dialogue dialogue = new Dialogue();
        Driver driver = new Driver();
        driver.connect(new JSONObject().fluentPut("endpoint", args[0]));
        dialogue.run(driver::serve);
    }

    private Object serve(JSONObject request) throws Exception {
        return switch (request.getString("verb")) {
            case "version" -> MetadataUtils.getVersion();
            case "connect" -> connect(request);
            case "send" -> sender.send(request);
            case "declare" -> sender.declare(request);
            case "recall" -> sender.recall(request);
            case "subscribe" -> receiver.subscribe(request);
            case "received" -> receiver.received();
            case "settle" -> receiver.settle(request);
            case "unsubscribe" -> receiver.unsubscribe();
            case "traffic" -> traffic.start(configuration, request);
            case "events" -> traffic.events();
            case "flood" -> Load.flood(configuration, request);
            case "drain" -> Load.drain(configuration, request);
            default -> throw new IllegalArgumentException("unknown verb in " + request);
        };
    }

    /** Later requests start new clients with these settings. TLS is on unless it is turned off. */
    private Object connect(JSONObject request) {
        ClientConfigurationBuilder builder = ClientConfiguration.newBuilder().setEndpoints(request.getString("endpoint"));
        if (request.containsKey("timeout_s")) builder.setRequestTimeout(Duration.ofSeconds(request.getLongValue("timeout_s")));
        if (Boolean.FALSE.equals(request.getBoolean("tls"))) builder.enableSsl(false);
        String accessKey = request.getString("access_key"), secretKey = request.getString("secret_key");
        if (accessKey != null) builder.setCredentialProvider(new StaticSessionCredentialsProvider(accessKey, secretKey));
        configuration = builder.build();
        sender = new Sender(configuration);
        receiver = new Receiver(configuration);
        return true;
    }
}
