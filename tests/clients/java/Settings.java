import com.alibaba.fastjson.JSONObject;
import org.apache.rocketmq.acl.common.AclClientRPCHook;
import org.apache.rocketmq.acl.common.SessionCredentials;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.remoting.RPCHook;

/** What the clients that start from now on are given. All else is left at its default. */
class Settings {
    private static final int HURRIED_MS = 500;
    private final String nameserver;
    private volatile boolean hurried;
    volatile boolean traced;
    /** Null without credentials. */
    volatile RPCHook signer;

    Settings(String nameserver) {
        this.nameserver = nameserver;
    }

    Object change(JSONObject request) {
        hurried |= request.getBooleanValue("hurried");
        traced |= request.getBooleanValue("traced");
        String accessKey = request.getString("access_key"), secretKey = request.getString("secret_key");
        if (accessKey != null) signer = new AclClientRPCHook(new SessionCredentials(accessKey, secretKey));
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
