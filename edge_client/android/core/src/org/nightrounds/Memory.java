package org.nightrounds;

import java.time.LocalDate;
import java.util.SortedMap;
import java.util.SortedSet;
import java.util.TreeMap;
import java.util.TreeSet;
import org.nightrounds.Messages.News;
import org.nightrounds.Messages.Terms;

/** All that a device remembers. It is saved whole, so any set of changes is atomic. */
final class Memory implements Json.Mapped {
    static final int FORMAT = 1;

    int format = FORMAT;

    String url;
    String token;
    Terms terms;
    News news;
    /** Zero when the coordinator has still to hear of a change. */
    long syncedAt;
    boolean trains;
    boolean sharesRisk;
    /** The coordinator may hold a risk, so the end of that consent has still to reach it. */
    boolean mayBeListed;
    boolean withdrawing;

    /** Events on each local day, counted from 1970. */
    TreeMap<Long, Integer> logged = new TreeMap<>();
    TreeMap<Long, Integer> imported = new TreeMap<>();
    double[] trainingEmbedding;
    double[] releasedEmbedding;

    /** Uploads ever made, counted before each is sent. */
    int spent;
    /** The last round that the device uploaded to or declined. */
    String finished;
    /** In Base64, the upload to that round, until its receipt comes. */
    String upload;
    int statisticsSession = -1;
    long night;
    int uploadsTonight;

    SortedSet<String> obstacles = new TreeSet<>();
    int failures;
    int turns;
    String lastOutcome;

    /** A history may overlap what was logged, so a day counts the larger of the two. */
    SortedMap<Long, Integer> events() {
        SortedMap<Long, Integer> events = new TreeMap<>(logged);
        imported.forEach((day, count) -> events.merge(day, count, Math::max));
        return events;
    }

    double[] counts(LocalDate today) {
        return Sessions.counts(events(), Sessions.of(today));
    }
}
