"""Our side of the cross-device run: the real round logic and device code, in memory. It saves the rows for peers."""

import json
import sys
import time

import numpy as np

from nightrounds import synthetic
from nightrounds.study import load_study
from nightrounds_edge.work import Series, rows_of
from nightrounds_experiments.federation import federated
from nightrounds_export.export import export_bundle

CLIENTS = 404
study, log = load_study(preset="dropout-paper"), synthetic.cohort(people=2 * CLIENTS)
bundle, everyone = export_bundle(study), [Series(log.counts(person)) for person in range(len(log))]
people = [series for series in everyone if rows_of(bundle, [series]).can("train")][:CLIENTS]
assert len(people) == CLIENTS
rows = rows_of(bundle, people)
np.savez(sys.argv[1], **{name: getattr(rows, name)[rows.training] for name in ("x", "label", "person")})

federated(study.changed(rounds={"train": 1}), [[series] for series in people], evaluate=False)  # imports Flower
start = time.process_time()
end = federated(study, [[series] for series in people], evaluate=False)
seconds = time.process_time() - start
assert end.updates == end.trained * round(study.rounds.share * CLIENTS)
print(json.dumps(seconds / end.trained))
