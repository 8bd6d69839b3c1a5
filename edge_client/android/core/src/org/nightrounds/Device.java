package org.nightrounds;

import com.google.crypto.tink.subtle.Hex;
import com.google.crypto.tink.subtle.Random;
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
import org.nightrounds.Messages.Enrol;
import org.nightrounds.Messages.News;
import org.nightrounds.Messages.Sync;
import org.nightrounds.Messages.Terms;

/**
 * One participant's part in a study: all that a host app calls. Any thread may call any method, and every method may
 * block. {@link #log}, {@link #risk} and {@link #status} never wait for the network.
 */
public final class Device {
    private static final long SYNC_SECONDS = 12 * 3600;
    private static final long LONGEST_BACK_OFF = 4 * 3600;

    private final Store store;
    private final Shelf shelf;
    private final Supplier<ZonedDateTime> clock;
    private final Consumer<Status> onChange;
    /** Held while talking to the coordinator, so that a risk cannot arrive after the request to erase it. */
    private final Object talking = new Object();

    /**
     * @param folder private to the app, and never backed up
     * @param clock the participant's local time
     * @param onChange told when enrolment or consent may have changed, so that background work can follow
     */
    public Device(Path folder, Supplier<ZonedDateTime> clock, Consumer<Status> onChange) {
        store = new Store(folder);
        shelf = new Shelf(folder.resolve("files"));
        this.clock = clock;
        this.onChange = onChange;
    }

    /** Joins a study, and pins its terms. If the reply is lost, call this again with the same invitation. */
    public void enrol(Invitation invitation, Consent consent) throws IOException {
        synchronized (talking) {
            finishWithdrawal();
            Memory asking = store.update(memory -> {
                if (memory.terms != null) {
                    throw new RefusedException("already_enrolled", "This device is already in a study. Leave it first.");
                }
                if (!invitation.url.equals(memory.url)) {
                    memory.url = invitation.url;
                    memory.token = Hex.encode(Random.randBytes(32));
                }
            });
            Enrol request = new Enrol();
            request.code = invitation.code;
            request.token = asking.token;
            Terms terms = new Link(asking).ask("POST", "/v1/enrol", request, Terms.class);
            if (invitation.key != null && !invitation.key.equals(terms.keyholderKey)) {
                throw new RefusedException(
                        "wrong_key", "The coordinator names another key holder than the invitation does. Tell the study.");
            }
            store.update(memory -> {
                if (!memory.withdrawing) {
                    memory.terms = terms;
                    memory.trains = consent.train;
                    memory.sharesRisk = consent.shareRisk;
                }
            });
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
        Memory before = store.read();
        Memory kept = new Memory();
        kept.url = before.url;
        kept.token = before.token;
        kept.withdrawing = before.token != null;
        erase(kept);
        return !kept.withdrawing || syncIfPossible();
    }

    /** Records one event now, durably. Only its local date is kept. */
    public void log() throws IOException {
        log(clock.get().toLocalDate());
    }

    public void log(LocalDate day) throws IOException {
        store.update(memory -> memory.logged.merge(day.toEpochDay(), 1, Integer::sum));
    }

    /** Earlier events, one date for each. Importing the same history again changes nothing. */
    public void importHistory(Iterable<LocalDate> events) throws IOException {
        Map<Long, Integer> days = new TreeMap<>();
        events.forEach(day -> days.merge(day.toEpochDay(), 1, Integer::sum));
        store.update(memory -> memory.imported.putAll(days));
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
            return Risk.assess(new Work(bundle, counts(memory), 0), memory.news, memory.releasedEmbedding);
        }
    }

    /** The light call, whatever the conditions: fetches the release, and reports the risk if that was agreed. */
    public void sync() throws IOException {
        synchronized (talking) {
            try {
                if (!finishWithdrawal()) {
                    exchangeNews(store.enrolled());
                }
            } catch (RefusedException refusal) {
                eraseIfWithdrawn(refusal);
                throw refusal;
            }
        }
        onChange.accept(status());
    }

    /** Syncs, and tells the study what keeps this device from working just now, if anything does. */
    public void sync(Conditions now) throws IOException {
        store.update(memory -> {
            if (memory.news != null) {
                memory.obstacles.addAll(now.obstacles(memory.news.policy, clock.get().getHour()));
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
            Outcome outcome = attempt(conditions);
            store.update(memory -> {
                memory.failures = outcome.state.equals("offline") ? Math.min(memory.failures + 1, 20) : 0;
                if (memory.terms != null) {
                    memory.turns++;
                    memory.lastOutcome = outcome.toString();
                }
            });
            return outcome;
        }
    }

    private Outcome attempt(Supplier<Conditions> conditions) throws IOException {
        try {
            long sinceSync = clock.get().toEpochSecond() - store.read().syncedAt;
            if (sinceSync < 0 || sinceSync >= SYNC_SECONDS || store.read().news == null) {
                sync();
            }
            Outcome outcome = new Turn(store, shelf, conditions, clock).take();
            if (status().owesCall) {
                syncIfPossible();
            }
            return outcome;
        } catch (IOException failure) {
            if (failure instanceof RefusedException) {
                eraseIfWithdrawn((RefusedException) failure);
            }
            Memory memory = store.read();
            if (memory.terms == null && !memory.withdrawing) {
                return new Outcome("withdrawn", SYNC_SECONDS, null);
            }
            double seconds = Math.min(60L << memory.failures, LONGEST_BACK_OFF) * (0.5 + Math.random() / 2);
            return new Outcome("offline", Math.round(seconds), failure.getMessage());
        }
    }

    private void exchangeNews(Memory before) throws IOException {
        Link link = new Link(before);
        stopSharingIfAsked(link);
        Sync request = new Sync();
        request.obstacles = before.obstacles;
        News news = link.ask("POST", "/v1/sync", request, News.class);
        try (Bundle bundle = shelf.current(news, link)) {
            Work work = new Work(bundle, counts(before), news.release == null ? 0 : news.release.version);
            double[] fitted = news.release == null ? null : work.refit(before.trainingEmbedding);
            store.update(before, memory -> {
                memory.news = news;
                memory.releasedEmbedding = fitted;
                memory.obstacles.clear();
                memory.mayBeListed |= memory.sharesRisk;
            });
            if (store.enrolled().sharesRisk) {
                link.send("PUT", "/v1/risk", Risk.assess(work, news, fitted).report());
            }
        }
        if (before.news != null && !Objects.equals(before.news.version(), news.version())) {
            shelf.keepOnly(news, Collections.emptyList());
        }
        // Consent that changed during these calls is still owed to the coordinator.
        store.update(before, memory -> memory.syncedAt =
                memory.sharesRisk == memory.mayBeListed ? clock.get().toEpochSecond() : 0);
    }

    private void stopSharingIfAsked(Link link) throws IOException {
        Memory before = store.enrolled();
        if (before.mayBeListed && !before.sharesRisk) {
            link.send("DELETE", "/v1/risk", null);
            store.update(before, memory -> memory.mayBeListed = false);
        }
    }

    private void announce() throws IOException {
        onChange.accept(status());
        syncIfPossible();
    }

    private boolean syncIfPossible() throws IOException {
        try {
            sync();
            return true;
        } catch (UnreachableException offline) {
            return false;
        }
    }

    /** Whether there was a withdrawal to pass on. */
    private boolean finishWithdrawal() throws IOException {
        Memory before = store.read();
        if (!before.withdrawing) {
            return false;
        }
        try {
            new Link(before).send("DELETE", "/v1/enrolment", null);
        } catch (RefusedException refusal) {
            if (!refusal.error.equals("withdrawn") && !refusal.error.equals("unknown_device")) {
                throw refusal;
            }
        }
        store.update(memory -> {
            memory.url = null;
            memory.token = null;
            memory.withdrawing = false;
        });
        return true;
    }

    /** The operator has withdrawn this participant. A merely unknown token erases nothing. */
    private void eraseIfWithdrawn(RefusedException refusal) throws IOException {
        if (refusal.error.equals("withdrawn")) {
            erase(new Memory());
        }
    }

    private void erase(Memory kept) throws IOException {
        store.erase(kept);
        shelf.keepOnly(Collections.emptySet());
        onChange.accept(status());
    }

    private double[] counts(Memory memory) {
        return memory.counts(clock.get().toLocalDate());
    }
}
