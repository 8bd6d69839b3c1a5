package org.nightrounds;

import java.time.ZonedDateTime;
import java.util.ArrayList;
import java.util.List;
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
    /** The token has been offered to the coordinator, and no terms have come back. */
    boolean joining;
    Terms terms;
    News news;
    /** Zero when the coordinator has still to hear of a change. */
    long syncedAt;
    boolean trains;
    boolean sharesRisk;
    /** The coordinator may hold a risk, so the end of that consent has still to reach it. */
    boolean mayBeListed;
    /** Nothing is kept until the next enrolment. While a token remains, the coordinator has still to be told. */
    boolean withdrawn;

    /** Events on each local day, counted from 1970. */
    TreeMap<Long, Integer> events = new TreeMap<>();
    /** The coordinator's last word on the time, and the events logged since a restart without its word. */
    Reckoning.Mark anchor;
    List<Reckoning.Mark> doubts = new ArrayList<>();
    double[] trainingEmbedding;
    double[] releasedEmbedding;

    /** Uploads ever made, counted before each is sent. */
    int spent;
    /** The last round that the device uploaded to or declined. */
    String finished;
    /** In Base64, the upload to that round, until its receipt comes. */
    String upload;
    /** The session in which statistics were last given: by the corrected clock, and by the machine's own. */
    int[] statisticsSessions = {-1, -1};
    long night;
    int uploadsTonight;

    SortedSet<String> obstacles = new TreeSet<>();
    int failures;
    int turns;
    String lastOutcome;

    void count(long day, int more) {
        events.merge(day, more, Integer::sum);
        events.remove(day, 0);
    }

    double[] counts(ZonedDateTime now) {
        return Sessions.counts(events, Sessions.of(now.toLocalDate()));
    }

    boolean owesWithdrawal() {
        return withdrawn && token != null && !joining;
    }
}
