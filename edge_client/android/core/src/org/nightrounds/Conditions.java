package org.nightrounds;

import java.util.ArrayList;
import java.util.List;
import org.nightrounds.Messages.Policy;

/** The state of the phone at one moment. */
public final class Conditions {
    public final boolean idle;
    public final boolean charging;
    public final boolean unmetered;
    /** The charge, from 0 to 1. */
    public final double battery;
    /** False when the phone is too hot to work. */
    public final boolean healthy;

    public Conditions(boolean idle, boolean charging, boolean unmetered, double battery, boolean healthy) {
        this.idle = idle;
        this.charging = charging;
        this.unmetered = unmetered;
        this.battery = battery;
        this.healthy = healthy;
    }

    List<String> obstacles(Policy policy, int localHour) {
        List<String> found = new ArrayList<>();
        int openFor = Math.floorMod(policy.hours[1] - policy.hours[0] - 1, 24) + 1;
        note(found, "in_use", !idle);
        note(found, "not_charging", !charging);
        note(found, "metered", !unmetered);
        note(found, "low_battery", battery < policy.batteryFloor);
        note(found, "outside_hours", Math.floorMod(localHour - policy.hours[0], 24) >= openFor);
        note(found, "unhealthy", !healthy);
        return found;
    }

    static void note(List<String> found, String obstacle, boolean holds) {
        if (holds) {
            found.add(obstacle);
        }
    }
}
