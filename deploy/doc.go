// Package deploy holds the files that run braid in a container, on Kubernetes, on Slurm and under systemd, and
// their tests. It is a module of its own, which keeps Kubernetes' types out of braid's requirements.
package deploy
