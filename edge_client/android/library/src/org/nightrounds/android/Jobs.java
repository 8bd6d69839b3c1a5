package org.nightrounds.android;

import android.app.job.JobInfo;
import android.app.job.JobScheduler;
import android.content.ComponentName;
import android.content.Context;
import java.util.concurrent.TimeUnit;
import org.nightrounds.Status;

/** The three background jobs, and when each should exist. All of them outlast a restart of the phone. */
final class Jobs {
    // Far from the small numbers that a host app and WorkManager use.
    static final int TRAINING = 1_314_014_001;
    static final int REPORT = TRAINING + 1;
    static final int OWED_CALL = TRAINING + 2;

    private static final long REPORT_MILLIS = TimeUnit.HOURS.toMillis(12);
    private static final long LONGEST_WAIT_SECONDS = TimeUnit.DAYS.toSeconds(2);

    private Jobs() {}

    static synchronized void follow(Context context, Status status) {
        JobScheduler scheduler = context.getSystemService(JobScheduler.class);
        JobInfo report = job(context, REPORT, JobInfo.NETWORK_TYPE_ANY).setPeriodic(REPORT_MILLIS).build();
        keep(scheduler, status.consent.train, training(context, 0));
        keep(scheduler, status.study != null, report);
        keep(scheduler, status.owesCall, job(context, OWED_CALL, JobInfo.NETWORK_TYPE_ANY).build());
    }

    /** Each training job schedules the next, because the coordinator chooses the wait, to spread a fleet out. */
    static synchronized void trainAfter(Context context, Status status, long seconds) {
        if (status.consent.train) {
            context.getSystemService(JobScheduler.class).schedule(training(context, seconds));
        }
    }

    /** Scheduling a job again would stop it and lose its wait, so one that exists is left alone. */
    private static void keep(JobScheduler scheduler, boolean wanted, JobInfo job) {
        if (!wanted) {
            scheduler.cancel(job.getId());
        } else if (scheduler.getPendingJob(job.getId()) == null) {
            scheduler.schedule(job);
        }
    }

    /** It has no deadline, which would run it without its conditions, and no back-off, which idle jobs refuse. */
    private static JobInfo training(Context context, long afterSeconds) {
        return job(context, TRAINING, JobInfo.NETWORK_TYPE_UNMETERED)
                .setRequiresCharging(true)
                .setRequiresDeviceIdle(true)
                .setMinimumLatency(TimeUnit.SECONDS.toMillis(Math.max(0, Math.min(afterSeconds, LONGEST_WAIT_SECONDS))))
                .build();
    }

    private static JobInfo.Builder job(Context context, int id, int network) {
        return new JobInfo.Builder(id, new ComponentName(context, StudyJobService.class))
                .setRequiredNetworkType(network)
                .setPersisted(true);
    }
}
