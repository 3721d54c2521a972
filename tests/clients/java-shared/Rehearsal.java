import com.alibaba.fastjson.JSON;
import java.io.ByteArrayInputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.IOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;

/**
 * Takes a driver through its first request against a stand-in server, so that the build can archive the classes that
 * this loads. The stand-in hangs up on gRPC, by which time that SDK has loaded most of its own.
 */
public class Rehearsal {
    /** Each driver knows one of these verbs in this form, and refuses the other. */
    private static final String REQUESTS = """
        {"verb": "declare", "topic": "t"}
        {"verb": "send", "mode": "sync", "topic": "t", "messages": [{"body": "m", "properties": {}}]}
        """;
    private static final String HEADER = """
        {"code": 0, "flag": 1, "opaque": %d, "extFields": {"msgId": "0", "queueId": "0", "queueOffset": "0"}}""";
    private static final String ROUTE = """
        {"brokerDatas": [{"brokerName": "b", "brokerAddrs": {0: "%s"}}],
         "queueDatas": [{"brokerName": "b", "perm": 6, "readQueueNums": 1, "writeQueueNums": 1}]}""";
    private static final int MAX_FRAME = 1 << 16;

    public static void main(String[] args) throws Exception {
        ServerSocket server = new ServerSocket(0, 0, InetAddress.getByName("127.0.0.1"));
        String address = "127.0.0.1:" + server.getLocalPort();
        System.setIn(new ByteArrayInputStream(REQUESTS.getBytes(StandardCharsets.UTF_8)));
        serveInBackground(server, address);
        Driver.main(new String[] {address});
    }

    private static void serveInBackground(ServerSocket server, String address) {
        Thread thread = new Thread(() -> {
            try (Socket socket = server.accept()) {
                serveInBackground(server, address);
                answer(new DataInputStream(socket.getInputStream()), new DataOutputStream(socket.getOutputStream()), address);
            } catch (IOException e) {
                System.err.println("the client left: " + e);
            }
        });
        thread.setDaemon(true);
        thread.start();
    }

    /** One answer serves as a route and as a send's receipt. */
    private static void answer(DataInputStream in, DataOutputStream out, String address) throws IOException {
        byte[] body = ROUTE.formatted(address).getBytes(StandardCharsets.UTF_8);
        for (int length; (length = in.readInt()) <= MAX_FRAME; ) {
            byte[] request = in.readNBytes(in.readInt());
            in.skipNBytes(length - Integer.BYTES - request.length);
            int opaque = JSON.parseObject(new String(request, StandardCharsets.UTF_8)).getIntValue("opaque");
            byte[] header = HEADER.formatted(opaque).getBytes(StandardCharsets.UTF_8);
            out.writeInt(Integer.BYTES + header.length + body.length);
            out.writeInt(header.length);
            out.write(header);
            out.write(body);
        }
    }
}
