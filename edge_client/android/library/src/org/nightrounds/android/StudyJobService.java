package org.nightrounds.android;

import android.app.job.JobParameters;
import android.app.job.JobService;
import android.os.Process;
import android.util.Log;
import java.io.IOException;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicBoolean;
import org.nightrounds.Device;
import org.nightrounds.Outcome;

/** Runs the jobs that {@link Jobs} schedules, each on a thread of its own. */
public final class StudyJobService extends JobService {
    private final Map<Integer, AtomicBoolean> stops = new ConcurrentHashMap<>();

    @Override
    public boolean onStartJob(JobParameters job) {
        AtomicBoolean stopped = new AtomicBoolean();
        stops.put(job.getJobId(), stopped);
        new Thread(() -> run(job, stopped), "nightrounds-job").start();
        return true;
    }

    /** The device sees its conditions end, and stops at its next step. Android runs the job again later. */
    @Override
    public boolean onStopJob(JobParameters job) {
        stops.getOrDefault(job.getJobId(), new AtomicBoolean()).set(true);
        return true;
    }

    private void run(JobParameters job, AtomicBoolean stopped) {
        Process.setThreadPriority(Process.THREAD_PRIORITY_BACKGROUND);
        boolean failed = false;
        try {
            Device device = Nightrounds.device(this);
            if (job.getJobId() == Jobs.TRAINING) {
                Outcome outcome = device.work(() -> Readings.conditions(this, stopped.get()));
                if (!stopped.get()) {
                    Jobs.trainAfter(this, device.status(), outcome.retrySeconds);
                }
            } else {
                device.sync(Readings.conditions(this, false));
            }
        } catch (IOException | RuntimeException failure) { // a study must never crash its host app
            Log.w(Nightrounds.TAG, "The job failed, and will run again", failure);
            failed = true;
        }
        if (!stopped.get()) {
            jobFinished(job, failed);
        }
    }
}
