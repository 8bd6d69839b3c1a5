package org.nightrounds;

import org.nightrounds.Messages.News;
import org.nightrounds.Messages.Release;
import org.nightrounds.Messages.RiskReport;

/** A participant's risk of low adherence, as of their last ended session. */
public final class Risk {
    static final Risk TOO_EARLY = new Risk("too_early", null, null, null);

    /** One of scored, rule (before the study's first release) and too_early. */
    public final String state;
    /** The calibrated probability, when scored. The simple rule gives a band only, as it is not calibrated. */
    public final Double risk;
    /** One of low, raised and high; or null when it is too early. */
    public final String band;
    /** When scored, the release's version, and whether it is checked, provisional or unchecked. */
    public final Integer release;
    public final String standing;

    private Risk(String state, Double risk, String band, Release release) {
        this.state = state;
        this.risk = risk;
        this.band = band;
        this.release = release == null ? null : release.version;
        standing = release == null ? null : release.standing;
    }

    static Risk assess(Work work, News news, double[] embedding) throws RefusedException {
        if (!work.scorable()) {
            return TOO_EARLY;
        }
        if (news.release == null) {
            return new Risk("rule", null, bandOf(1 - work.latest("rule"), news.policy.bands), null);
        }
        double risk = work.risk(embedding);
        return new Risk("scored", risk, bandOf(risk, news.policy.bands), news.release);
    }

    RiskReport report() {
        RiskReport report = new RiskReport();
        report.state = state;
        report.risk = risk;
        report.band = band;
        report.release = release;
        return report;
    }

    private static String bandOf(double risk, double[] bands) {
        return risk >= bands[1] ? "high" : risk >= bands[0] ? "raised" : "low";
    }
}
