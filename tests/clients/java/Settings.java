import com.alibaba.fastjson.JSONObject;
import org.apache.rocketmq.client.ClientConfig;

/** What the clients that start from now on are given. All else is left at its default. */
class Settings {
    private static final int HURRIED_MS = 500;
    private final String nameserver;
    private volatile boolean hurried;
    volatile boolean traced;

    Settings(String nameserver) {
        this.nameserver = nameserver;
    }

    Object change(JSONObject request) {
        hurried |= request.getBooleanValue("hurried");
        traced |= request.getBooleanValue("traced");
        return true;
    }

    <T extends ClientConfig> T apply(T client) {
        client.setNamesrvAddr(nameserver);
        if (hurried) {
            client.setPollNameServerInterval(HURRIED_MS);
            client.setHeartbeatBrokerInterval(HURRIED_MS);
        }
        return client;
    }
}
