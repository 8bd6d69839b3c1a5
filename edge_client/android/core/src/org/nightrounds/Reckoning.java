package org.nightrounds;

import java.time.Instant;
import java.time.LocalDate;
import java.time.ZonedDateTime;

/**
 * What time it really is: the coordinator's, carried forward by the uptime. A wrong date would read as weeks of
 * silence, and so give false labels and a false alarm.
 */
final class Reckoning {
    /** Seconds of disagreement that are put down to a slow reply. */
    private static final int TOLERANCE = 300;
    private static final int DAY = 86_400;
    private static final long LONGEST_SWITCHED_OFF = 366L * DAY;

    /** It was, or seemed to be, {@code time} when this boot had lasted {@code uptime} seconds. */
    static final class Mark implements Json.Mapped {
        String boot;
        double uptime;
        double time;
        long day;
    }

    private Reckoning() {}

    static boolean isPlausible(LocalDate day) {
        return day.getYear() >= 1990 && day.getYear() < 2200;
    }

    /** Whether the coordinator has confirmed the time since the machine started. */
    static boolean isSure(Memory memory, MachineTime machine) {
        Mark anchor = memory.anchor;
        return anchor != null && anchor.boot.equals(machine.boot) && machine.uptime >= anchor.uptime;
    }

    /** The local time. The wall clock counts only after a restart, and only if it can be right. */
    static ZonedDateTime now(Memory memory, MachineTime machine) {
        Mark anchor = memory.anchor;
        if (anchor == null) {
            return machine.wall;
        }
        boolean sure = isSure(memory, machine);
        double earliest = anchor.time + machine.uptime - (sure ? anchor.uptime : 0);
        double ahead = machine.wall.toEpochSecond() - earliest;
        // A wall clock that is about right keeps the last word, so that midnight is the one the participant sees.
        return ahead >= -TOLERANCE && ahead <= (sure ? TOLERANCE : LONGEST_SWITCHED_OFF)
                ? machine.wall
                : local(earliest, machine);
    }

    /** Counts an event today. While today is in doubt, a note lets {@link #confirm} move it. */
    static void log(Memory memory, MachineTime machine) {
        ZonedDateTime now = now(memory, machine);
        memory.count(now.toLocalDate().toEpochDay(), 1);
        if (!isSure(memory, machine)) {
            memory.doubts.add(mark(now.toEpochSecond(), machine));
        }
    }

    /** Takes the time from a coordinator's reply, and gives the events that were in doubt their true dates. */
    static void confirm(Memory memory, MachineTime machine, double now) {
        if (!isPlausible(now)) {
            return;
        }
        memory.anchor = mark(now, machine);
        for (Mark doubt : memory.doubts) {
            double moment = doubt.boot.equals(machine.boot) ? now - (machine.uptime - doubt.uptime) : doubt.time;
            moment = isPlausible(moment) ? Math.min(moment, now) : now;
            if (Math.abs(moment - doubt.time) > TOLERANCE) {
                memory.count(doubt.day, -1);
                memory.count(mark(moment, machine).day, 1);
            }
        }
        memory.doubts.clear();
    }

    private static boolean isPlausible(double time) {
        return isPlausible(LocalDate.ofEpochDay((int) (time / DAY)));
    }

    private static Mark mark(double time, MachineTime machine) {
        Mark mark = new Mark();
        mark.boot = machine.boot;
        mark.uptime = machine.uptime;
        mark.time = time;
        mark.day = local(time, machine).toLocalDate().toEpochDay();
        return mark;
    }

    private static ZonedDateTime local(double time, MachineTime machine) {
        return Instant.ofEpochSecond((long) time).atZone(machine.wall.getZone());
    }
}
