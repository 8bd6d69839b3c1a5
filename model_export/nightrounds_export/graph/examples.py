"""From one participant's session counts to rows, and from their rows to those that train and those held back.

Rows are never removed, only marked in columns of 0 and 1, so a caller knows every output's shape beforehand.
"""

from collections.abc import Sequence
from itertools import accumulate
from types import SimpleNamespace

import tensorflow as tf

from nightrounds_export.features import dropout_features
from nightrounds_export.structure import Structure

REASON_SESSIONS = 6
HELD_SHARE = 0.25


def flag(condition: tf.Tensor) -> tf.Tensor:
    return tf.cast(condition, tf.float32)


def one_hot(indexes: tf.Tensor, count: int) -> tf.Tensor:
    return flag(tf.equal(tf.expand_dims(indexes, -1), tf.range(count)))


class History:
    """What is known as each session ends. Every tensor has one number for each session."""

    active: tf.Tensor
    """1 if the session has an event."""
    tenure: tf.Tensor
    """Sessions that have ended, this one included."""
    active_so_far: tf.Tensor
    quiet: tf.Tensor
    """Sessions that have ended since the last active one."""

    def __init__(self, counts: tf.Tensor) -> None:
        self.counts, self.active = counts, flag(counts > 0)
        self.index = tf.range(tf.shape(counts)[0])
        self.tenure = tf.cast(self.index + 1, tf.float32)
        self.active_so_far = tf.cumsum(self.active)
        self.quiet = self.since(self.active)

    def since(self, flags: tf.Tensor) -> tf.Tensor:
        """Sessions that have ended since the last one with its flag set, or since the series began."""
        # TFLite has no running maximum, so look up when the latest such session was by its number.
        number = tf.cast(tf.cumsum(flags), tf.int32)
        when = tf.scatter_nd(tf.expand_dims(number, 1), flags * self.tenure, tf.shape(flags) + 1)
        return self.tenure - tf.gather(when, number)

    def faded(self, values: tf.Tensor, weights: Sequence[float]) -> tf.Tensor:
        """The sum of the latest sessions' values, each times its weight. The weights start with the latest."""
        places = tf.expand_dims(self.index, 1) + tf.range(len(weights) - 1, -1, -1)
        return tf.reduce_sum(tf.gather(tf.pad(values, [[len(weights) - 1, 0]]), places) * tf.constant(weights), 1)

    def faded_mean(self, values: tf.Tensor, weights: Sequence[float], *, pseudo: float = 0.0) -> tf.Tensor:
        """Over the sessions that there are, and `pseudo` more with a value of a half."""
        totals = tf.gather(tf.constant(list(accumulate(weights))), tf.minimum(self.index, len(weights) - 1))
        return (self.faded(values, weights) + pseudo / 2) / (totals + pseudo + 1e-6)

    def log_odds(self, weights: Sequence[float]) -> tf.Tensor:
        """Of an active session. They tell 90% from 99%, which a share hardly does."""
        share = self.faded_mean(self.active, weights, pseudo=1.0)
        return tf.math.log(share / (1 - share))

    def volume(self, most: float) -> tf.Tensor:
        """The logarithm of each count, which is held to `most` so that a burst is just a busy session."""
        return tf.math.log(1 + tf.minimum(self.counts, most))

    def stage(self, start: int, end: int) -> tf.Tensor:
        """Rises from 0 to 1 between two tenures."""
        return tf.clip_by_value((self.tenure - start) / (end - start), 0.0, 1.0)

    def earlier(self, values: tf.Tensor, sessions: int) -> tf.Tensor:
        """Each session's value from so many sessions before, and 0 before the series began."""
        return tf.gather(tf.pad(values, [[sessions, 0]]), self.index) if sessions else values

    def count(self, ago: int) -> tf.Tensor:
        return self.earlier(self.counts, ago)

    def active_in(self, sessions: int) -> tf.Tensor:
        return self.active_so_far - self.earlier(self.active_so_far, sessions)

    def events_in(self, sessions: int) -> tf.Tensor:
        # Not a difference of running sums, in which one huge count would swallow the small ones after it.
        return tf.add_n([self.count(ago) for ago in range(sessions)])

    def share(self, sessions: int) -> tf.Tensor:
        """The share of active sessions among the latest, or among all of them in a shorter series."""
        return self.active_in(sessions) / tf.minimum(self.tenure, float(sessions))


def examples(structure: Structure, given: SimpleNamespace) -> dict[str, tf.Tensor]:
    """One row for each ended session. The last `horizon` rows have no label yet, but can be scored."""
    assert structure.series
    past, length, horizon = History(given.counts), structure.series.length, structure.series.horizon
    features = dropout_features(length, history=structure.series.history)
    columns = [tf.math.log(1 + each.value(past)) if each.logged else each.value(past) for each in features]
    lately = past.events_in(horizon) if structure.series.counts_events else past.active_in(horizon)
    adherent, scorable = flag(lately >= given.needed), flag(past.tenure >= given.first_scored)
    last, recent = tf.shape(given.counts) - 1, past.active_in(REASON_SESSIONS)
    return {
        "x": tf.transpose(tf.stack(columns)),
        "label": tf.cast(tf.gather(tf.pad(adherent, [[0, horizon]]), past.index + horizon), tf.int32),
        "use": scorable * flag(past.index + horizon <= last),
        "scorable": scorable,
        "active": flag(past.active_in(length) > 0),
        "full": flag(past.tenure >= length),
        "adherent": adherent,
        "lapsed": flag(tf.gather(past.active_in(horizon), last) < tf.minimum(past.tenure, 1.0)),
        "rule": past.share(length),
        "rule_recent": past.share(horizon),
        "recent": recent,
        "earlier": past.earlier(recent, REASON_SESSIONS),
        "quiet": past.quiet,
    }


def split(structure: Structure, given: SimpleNamespace) -> dict[str, tf.Tensor]:
    """Holds back the last quarter of a series, after a gap of one horizon, or of each class of a table."""
    classes = one_hot(given.label, structure.classes) * tf.expand_dims(given.use, 1)
    groups = tf.expand_dims(given.use, 1) if structure.series else classes
    place, total = tf.cumsum(groups), tf.reduce_sum(groups, 0)
    count = tf.floor(total * HELD_SHARE) * given.holds_out_rows
    gap = tf.minimum(count, 1.0) * (structure.series.horizon if structure.series else 0)
    training = tf.reduce_sum(groups * flag(place <= total - count - gap), 1)
    held = tf.reduce_sum(groups * flag(place > (total - count) * given.holds_out_rows), 1)
    rarest = tf.reduce_min(tf.reduce_sum(classes * tf.expand_dims(training, 1), 0), keepdims=True)
    return {"training": training * flag(rarest >= given.exclude_below), "held": held}
