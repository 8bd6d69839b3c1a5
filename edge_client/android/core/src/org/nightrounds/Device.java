package org.nightrounds;

import java.io.IOException;
import java.nio.file.Path;
import java.time.LocalDate;
import java.time.ZonedDateTime;
import java.util.Collections;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.nightrounds.Messages.News;
import org.nightrounds.Messages.Sync;

/**
 * One participant's part in a study: all that a host app calls. Any thread may call any method, and every method may
 * block. {@link #log}, {@link #risk} and {@link #status} never wait for the network.
 */
public final class Device {
    private static final long SYNC_SECONDS = 12 * 3600;
    private static final long LONGEST_BACK_OFF = 4 * 3600;

    private final Store store;
    private final Shelf shelf;
    private final Membership membership;
    private final Supplier<MachineTime> clock;
    private final Consumer<Status> onChange;
    /** Held while talking to the coordinator, so that a risk cannot arrive after the request to erase it. */
    private final Object talking = new Object();

    /**
     * @param folder private to the app, and never backed up
     * @param onChange told when enrolment or consent may have changed, so that background work can follow
     */
    public Device(Path folder, Supplier<MachineTime> clock, Consumer<Status> onChange) {
        store = new Store(folder);
        shelf = new Shelf(folder.resolve("files"));
        membership = new Membership(store, shelf);
        this.clock = clock;
        this.onChange = onChange;
    }

    /**
     * Joins a study, and pins its terms. If the reply is lost, call this again with the same invitation. A device that
     * its coordinator no longer knows may enrol again, and keeps its events.
     */
    public void enrol(Invitation invitation, Consent consent) throws IOException {
        synchronized (talking) {
            membership.join(invitation, consent);
        }
        announce();
    }

    /** Takes effect here at once. The coordinator hears now or, if the device is offline, at the next sync. */
    public void consent(Consent consent) throws IOException {
        store.update(store.enrolled(), memory -> {
            memory.trains = consent.train;
            memory.sharesRisk = consent.shareRisk;
            memory.upload = consent.train ? memory.upload : null;
            memory.syncedAt = 0;
        });
        announce();
    }

    /** Erases everything here at once. False if the coordinator could not be told yet: a later sync tells it. */
    public boolean withdraw() throws IOException {
        membership.leave();
        announce();
        return !status().owesCall;
    }

    /** Records one event now, durably, by its local date alone. After a withdrawal it keeps nothing, and is false. */
    public boolean log() throws IOException {
        return !store.update(memory -> {
            if (!memory.withdrawn) {
                Reckoning.log(memory, clock.get());
            }
        }).withdrawn;
    }

    /** Earlier events, one local date for each. Those that the device already holds are not counted again. */
    public void importHistory(Iterable<LocalDate> events) throws IOException {
        Map<Long, Integer> days = new TreeMap<>();
        for (LocalDate day : events) {
            if (!Reckoning.isPlausible(day)) { // one such event would start the series decades early
                throw new RefusedException("bad_date", "An event cannot be dated " + day + ". Is a clock unset?");
            }
            days.merge(day.toEpochDay(), 1, Integer::sum);
        }
        Memory after = store.update(memory -> {
            if (memory.withdrawn) {
                throw new RefusedException("not_enrolled", "This device has left its study, and keeps nothing.");
            }
            days.forEach((day, count) -> memory.events.merge(day, count, Math::max));
            if (memory.sharesRisk) { // the risk on the care team's list is out of date
                memory.syncedAt = 0;
            }
        });
        onChange.accept(new Status(after));
    }

    public Status status() throws IOException {
        return new Status(store.read());
    }

    /** Too early also before enrolment, and until the first sync has brought the study's recipe. */
    public Risk risk() throws IOException {
        Memory memory = store.read();
        if (memory.news == null) {
            return Risk.TOO_EARLY;
        }
        try (Bundle bundle = shelf.current(memory.news, null)) {
            return Risk.assess(new Work(bundle, memory.counts(now(memory)), 0), memory.news, memory.releasedEmbedding);
        }
    }

    /** The light call, whatever the conditions: fetches the release, and reports the risk if that was agreed. */
    public void sync() throws IOException {
        synchronized (talking) {
            try {
                if (store.read().withdrawn) {
                    membership.finishLeaving();
                } else {
                    exchangeNews(store.enrolled());
                }
            } catch (RefusedException refusal) {
                membership.heed(refusal);
                throw refusal;
            } finally {
                onChange.accept(status());
            }
        }
    }

    /** Syncs, and tells the study what keeps this device from working just now, if anything does. */
    public void sync(Conditions conditions) throws IOException {
        store.update(memory -> {
            if (memory.news != null) {
                memory.obstacles.addAll(conditions.obstacles(memory.news.policy, now(memory).getHour()));
            }
        });
        sync();
    }

    /**
     * Syncs if that is due, and takes a turn at training if the conditions allow. They are read again between the
     * steps, and the work is abandoned, at no cost to the privacy budget, when they no longer hold.
     */
    public Outcome work(Supplier<Conditions> conditions) throws IOException {
        synchronized (talking) {
            if (!store.read().withdrawn) {
                store.enrolled();
            }
            Outcome outcome = attempt(conditions);
            onChange.accept(new Status(store.update(memory -> {
                memory.failures = outcome.state.equals("offline") ? Math.min(memory.failures + 1, 20) : 0;
                if (memory.terms != null) {
                    memory.turns++;
                    memory.lastOutcome = outcome.toString();
                }
            })));
            return outcome;
        }
    }

    private Outcome attempt(Supplier<Conditions> conditions) throws IOException {
        try {
            if (syncIsDue(store.read())) {
                sync();
            }
            Outcome outcome = new Turn(store, shelf, conditions, clock).take();
            if (status().owesCall) {
                announce();
            }
            return outcome;
        } catch (IOException failure) {
            if (failure instanceof RefusedException) {
                membership.heed((RefusedException) failure);
            }
            Memory memory = store.read();
            if (memory.withdrawn && !memory.owesWithdrawal()) {
                return new Outcome("withdrawn", SYNC_SECONDS, null);
            }
            double seconds = Math.min(60L << memory.failures, LONGEST_BACK_OFF) * (0.5 + Math.random() / 2);
            return new Outcome("offline", Math.round(seconds), failure.getMessage());
        }
    }

    private boolean syncIsDue(Memory memory) {
        long since = now(memory).toEpochSecond() - memory.syncedAt;
        return memory.news == null || !Reckoning.isSure(memory, clock.get()) || since < 0 || since >= SYNC_SECONDS;
    }

    private void exchangeNews(Memory before) throws IOException {
        Link link = new Link(before);
        if (before.mayBeListed && !before.sharesRisk) {
            link.send("DELETE", "/v1/risk", null);
            store.update(before, memory -> memory.mayBeListed = false);
        }
        Sync request = new Sync();
        request.obstacles = before.obstacles;
        News news = link.ask("POST", "/v1/sync", request, News.class);
        Memory timed = store.update(before, memory -> {
            Reckoning.confirm(memory, clock.get(), news.now);
            memory.obstacles.clear();
        });
        try {
            adopt(timed, news, link);
        } finally { // with the release that it had, lest the care team take the device for silent
            Memory listed = store.update(before, memory -> memory.mayBeListed |= memory.sharesRisk);
            if (listed.sharesRisk && listed.news != null) {
                link.send("PUT", "/v1/risk", risk().report());
            }
        }
        // Consent that changed during these calls is still owed to the coordinator.
        store.update(before, memory ->
                memory.syncedAt = memory.sharesRisk == memory.mayBeListed ? now(memory).toEpochSecond() : 0);
    }

    /** The old release stays in use until the new one is here in full, and has run. */
    private void adopt(Memory before, News news, Link link) throws IOException {
        try (Bundle bundle = shelf.current(news, link)) {
            double[] fitted = news.release == null ? null : fitTo(bundle, before, news.release.version);
            store.update(before, memory -> {
                memory.news = news;
                memory.releasedEmbedding = fitted;
            });
        }
        if (before.news != null && !Objects.equals(before.news.version(), news.version())) {
            shelf.keepOnly(news, Collections.emptyList());
        }
    }

    private double[] fitTo(Bundle release, Memory memory, int version) throws RefusedException {
        new Work(release, new double[] {1}, 0).risk(null);
        return new Work(release, memory.counts(now(memory)), version).refit(memory.trainingEmbedding);
    }

    /** The change has been made, and stands whether or not the coordinator can be told now. */
    private void announce() throws IOException {
        onChange.accept(status());
        try {
            sync();
        } catch (UnreachableException | RefusedException later) {
            // The status goes on saying that a call is owed.
        }
    }

    private ZonedDateTime now(Memory memory) {
        return Reckoning.now(memory, clock.get());
    }
}
