package org.nightrounds;

/** The two things that a participant agrees to, each apart from the other. */
public final class Consent {
    /** To give masked updates to the study's rounds. */
    public final boolean train;
    /** To let the care team see their risk. */
    public final boolean shareRisk;

    public Consent(boolean train, boolean shareRisk) {
        this.train = train;
        this.shareRisk = shareRisk;
    }
}
