package org.nightrounds;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.crypto.tink.subtle.Hex;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.file.Paths;
import java.security.GeneralSecurityException;
import java.time.LocalDate;
import java.time.ZonedDateTime;
import java.util.LinkedList;
import java.util.List;
import java.util.stream.Collectors;
import org.nightrounds.Messages.Assignment;
import org.nightrounds.Messages.Terms;

/**
 * The Java client on a desktop, worked by tests/contract: a line of JSON in, and a line out. Every order gets a new
 * Device, so whatever the client remembers has outlived a restart.
 */
public final class Puppet {
    static final class Order implements Json.Mapped {
        String call;
        String folder;
        String wall;
        String boot;
        double uptime;
        String link;
        boolean train;
        boolean shareRisk;
        List<Long> days;
        /** Successive readings. The last one stays. */
        LinkedList<Conditions> conditions;
        double[] vector;
        String seed;
        Terms terms;
        Assignment assignment;
    }

    static final class Reply {
        Object value;
        String error;
        String detail;
    }

    private Puppet() {}

    public static void main(String[] arguments) throws IOException, GeneralSecurityException {
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        for (String line = in.readLine(); line != null; line = in.readLine()) {
            Reply reply = new Reply();
            try {
                Order order = Json.read(line.getBytes(UTF_8), Order.class);
                reply.value = order.folder == null ? calculate(order) : act(order);
            } catch (RefusedException | UnreachableException failure) {
                reply.error = failure instanceof RefusedException ? "refused" : "unreachable";
                reply.detail = failure.getMessage();
            }
            System.out.write(Json.write(reply));
            System.out.println();
        }
    }

    private static Object act(Order order) throws IOException {
        MachineTime time = new MachineTime(ZonedDateTime.parse(order.wall), order.boot, order.uptime);
        Device device = new Device(Paths.get(order.folder), () -> time, status -> {});
        Consent consent = new Consent(order.train, order.shareRisk);
        LinkedList<Conditions> readings = order.conditions;
        switch (order.call) {
            case "enrol": device.enrol(Invitation.fromLink(order.link), consent); return null;
            case "consent": device.consent(consent); return null;
            case "log": return device.log();
            case "import_history":
                device.importHistory(order.days.stream().map(LocalDate::ofEpochDay).collect(Collectors.toList()));
                return null;
            case "sync": device.sync(); return null;
            case "work": return device.work(() -> readings.size() > 1 ? readings.pop() : readings.peek());
            case "risk": return device.risk();
            case "withdraw": return device.withdraw();
            default: throw new IllegalArgumentException(order.call);
        }
    }

    private static Object calculate(Order order) throws GeneralSecurityException {
        switch (order.call) {
            case "sessions": return order.days.stream().map(day -> Sessions.of(day)).toArray();
            case "info": return Masking.info(order.terms, order.assignment, order.vector.length);
            case "masked":
                return Hex.encode(Masking.masked(order.vector, order.assignment.kind, Hex.decode(order.seed)));
            case "upload": return Hex.encode(Masking.upload(order.vector, order.terms, order.assignment));
            default: throw new IllegalArgumentException(order.call);
        }
    }
}
