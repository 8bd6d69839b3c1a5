from nightrounds_experiments.silos import silo

app = silo.app
