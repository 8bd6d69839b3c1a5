package org.nightrounds.android;

import android.content.Context;
import android.util.Log;
import java.io.File;
import java.io.IOException;
import org.nightrounds.Device;

/** Where an app starts. */
public final class Nightrounds {
    static final String TAG = "Nightrounds";

    private static Device device;

    private Nightrounds() {}

    /**
     * This phone's part in a study. Its background jobs follow enrolment, consent and withdrawal by themselves. Call
     * this and the device's methods off the main thread, and in the app's main process only.
     */
    public static synchronized Device device(Context context) {
        if (device == null) {
            Context app = context.getApplicationContext();
            // Android leaves this folder out of cloud backups and out of transfers to a new phone, whatever the app's
            // own settings. A restored copy would bring back a spent privacy budget.
            File folder = new File(app.getNoBackupFilesDir(), "nightrounds");
            device = new Device(folder.toPath(), () -> Readings.time(app), status -> Jobs.follow(app, status));
            try {
                Jobs.follow(app, device.status()); // a force stop cancels an app's jobs
            } catch (IOException damaged) {
                Log.w(TAG, "Cannot read the study's data", damaged);
            }
        }
        return device;
    }

    /** Ends the wait that the coordinator last asked for. The job still needs its conditions. For testing a study. */
    public static void trainSoon(Context context) throws IOException {
        Jobs.trainAfter(context, device(context).status(), 0);
    }
}
