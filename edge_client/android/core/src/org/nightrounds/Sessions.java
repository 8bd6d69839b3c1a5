package org.nightrounds;

import java.time.LocalDate;
import java.util.SortedMap;

/** A week has two sessions: Monday to Thursday, and Friday to Sunday. Days and sessions are counted from 1970. */
final class Sessions {
    private Sessions() {}

    static int of(long day) {
        return (int) (Math.floorDiv(day + 3, 7L) * 2 + Math.floorMod(day + 3, 7L) / 4);
    }

    static int of(LocalDate day) {
        return of(day.toEpochDay());
    }

    /** Events in each session from the participant's first until, but without, the current one. */
    static double[] counts(SortedMap<Long, Integer> eventsByDay, int current) {
        int first = eventsByDay.isEmpty() ? current : Math.min(current, of(eventsByDay.firstKey()));
        double[] counts = new double[current - first];
        eventsByDay.forEach((day, events) -> {
            if (of(day) < current) {
                counts[of(day) - first] += events;
            }
        });
        return counts;
    }
}
