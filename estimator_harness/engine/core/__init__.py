"""The step hook, snapshots, the background writer and the resume guarantee. They know no flags, plan or workload."""
