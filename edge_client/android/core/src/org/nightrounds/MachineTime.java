package org.nightrounds;

import java.time.ZonedDateTime;

/** What the machine's own clocks say at one moment. The wall clock may be wrong; its zone is the participant's. */
public final class MachineTime {
    final ZonedDateTime wall;
    final String boot;
    final double uptime;

    /**
     * @param boot differs after each restart of the machine
     * @param uptime seconds since that restart, sleep included
     */
    public MachineTime(ZonedDateTime wall, String boot, double uptime) {
        this.wall = wall;
        this.boot = boot;
        this.uptime = uptime;
    }
}
