"""The part of the engine that attaches to any Estimator. It knows no flags, plan or workload.

`attach` gives an Estimator a `StepHook`, which counts and times the steps and stops all ranks together. `SavingHook`
extends that hook to take snapshots of the weights, which a `BackgroundWriter` saves as ordinary checkpoints.
`guarantee.assess` says how closely a resumed run follows one that was never interrupted.
"""
