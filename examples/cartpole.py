"""A CTRNN balances Gymnasium's CartPole."""

from enactive import CMAES, CTRNN, Experiment
from enactive.exchange import GymWorld

experiment = Experiment(
    GymWorld("CartPole-v1", best_return=500),
    CTRNN(0, sensor_bias_range=(-0.1, 0.1), bias_range=(-1, 1), gain_range=(1, 10)),
    search=CMAES(population=32, racers=1, spread=0.0),
    trials=4,
    generations=200,
    target=1.0,
    validation_trials=128,
    validate_every=5,
    test_trials=256,
)
