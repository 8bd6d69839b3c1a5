package org.nightrounds;

import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;

/** The order in which a bundle's signatures are called for one participant, as docs/bundle.md gives it. */
final class Work {
    /** A vector for a round, and the embedding to keep afterwards, which is null in a study without them. */
    static final class Contribution {
        final double[] vector;
        final double[] embedding;

        Contribution(double[] vector, double[] embedding) {
            this.vector = vector;
            this.embedding = embedding;
        }
    }

    private final Bundle bundle;
    private final Map<String, double[]> tensors = new HashMap<>();

    /** The counts are the events in each ended session. */
    Work(Bundle bundle, double[] counts, long seed) throws RefusedException {
        this.bundle = bundle;
        if (!bundle.manifest.recipe.task.equals("dropout")) {
            throw new RefusedException("failed", "This study classifies rows of a table, and this app logs activity.");
        }
        // An empty tensor can kill the process.
        if (counts.length > 0) {
            tensors.put("counts", counts);
            tensors.put("person", new double[counts.length]);
            tensors.put("seed", new double[] {seed & Integer.MAX_VALUE});
            tensors.putAll(bundle.run("examples", tensors));
            tensors.putAll(bundle.run("split", tensors));
        }
    }

    /** The device's one vector for a round, or null if it has no rows to give. */
    static Contribution contribute(String kind, List<Bundle> bundles, double[] counts, double[] embedding, long seed)
            throws RefusedException {
        double[] joined = {};
        for (Bundle bundle : bundles) {
            Contribution part = new Work(bundle, counts, seed).contribute(kind, embedding);
            if (part == null || bundles.size() == 1) {
                return part;
            }
            double[] scaled = Arrays.stream(part.vector).map(number -> number / Math.sqrt(bundles.size())).toArray();
            joined = Arrays.copyOf(joined, joined.length + scaled.length);
            System.arraycopy(scaled, 0, joined, joined.length - scaled.length, scaled.length);
        }
        return new Contribution(joined, embedding);
    }

    private Contribution contribute(String kind, double[] embedding) throws RefusedException {
        if (!can(kind)) {
            return null;
        }
        boolean training = kind.equals("train");
        if (!kind.equals("statistics")) {
            tensors.put("embeddings", training && fits(embedding) ? embedding : refit(embedding));
        }
        Map<String, double[]> result = bundle.run(kind, tensors);
        return new Contribution(result.get("vector"), training ? result.get("embeddings") : embedding);
    }

    /** The embedding, or zeros for a newcomer, fitted to the bundle with its weights frozen. */
    double[] refit(double[] embedding) throws RefusedException {
        if (bundle.manifest.recipe.network.embedding == 0) {
            return null;
        }
        tensors.put("embeddings", orZeros(embedding));
        return (can("train") ? bundle.run("refit", tensors) : tensors).get("embeddings");
    }

    boolean scorable() {
        return tensors.containsKey("scorable") && latest("scorable") != 0;
    }

    boolean can(String kind) {
        return kind.equals("evaluate") ? someRowHas("held", "active") : someRowHas("training");
    }

    /** A column's value after the last ended session. */
    double latest(String column) {
        double[] values = tensors.get(column);
        return values[values.length - 1];
    }

    /** The calibrated probability of low adherence after the last ended session. */
    double risk(double[] embedding) throws RefusedException {
        tensors.put("embeddings", orZeros(embedding));
        double[] probabilities = bundle.run("predict", tensors).get("probabilities");
        return probabilities[probabilities.length - 2];
    }

    private boolean fits(double[] embedding) {
        return embedding != null && embedding.length == bundle.manifest.recipe.network.embedding;
    }

    private double[] orZeros(double[] embedding) {
        return fits(embedding) ? embedding : new double[bundle.manifest.recipe.network.embedding];
    }

    private boolean someRowHas(String... flags) {
        for (int row = 0; row < tensors.getOrDefault("counts", new double[0]).length; row++) {
            int at = row;
            if (Arrays.stream(flags).allMatch(flag -> tensors.get(flag)[at] != 0)) {
                return true;
            }
        }
        return false;
    }
}
