# One name for all shards, which is the seed of shards and trainers alike.
apiVersion: v1
kind: Service
metadata:
  name: braid-shards
spec:
  clusterIP: None
  # A shard is ready once the cluster has formed, and needs this name to form it.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: braid
    app.kubernetes.io/component: shard
  ports:
    - {name: braid, port: 7946, protocol: TCP}
    - {name: gossip, port: 7946, protocol: UDP}
    - {name: http, port: 8080, protocol: TCP}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: braid-shards
spec:
  serviceName: braid-shards
  replicas: 3 # change --expect with it
  # No shard is ready until all have met, so they must not wait for each other to start.
  podManagementPolicy: Parallel
  # Lets a new shard take its vote and some partitions before an update stops the next.
  minReadySeconds: 15
  selector:
    matchLabels:
      app.kubernetes.io/name: braid
      app.kubernetes.io/component: shard
  template:
    metadata:
      labels:
        app.kubernetes.io/name: braid
        app.kubernetes.io/component: shard
    spec:
      # SIGTERM drains a shard. This is longer than --drain-timeout.
      terminationGracePeriodSeconds: 330
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      # Surviving a machine takes three. With fewer, shards share one.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: braid
                    app.kubernetes.io/component: shard
      containers:
        - name: shard
          image: braid:0.1.0
          args:
            - shard
            - --bind=:7946 # it advertises the pod's address that reaches the seeds, IPv4 or IPv6
            - --host=$(NODE_NAME)
            - --expect=3
            - --replicas=2
            - --drain-timeout=5m
            - --checkpoint-dir=/checkpoints
            - --restore=/checkpoints
            - --http=:8080
          env:
            - {name: BRAID_SEEDS, value: "braid-shards:7946"}
            - {name: BRAID_SECRET, valueFrom: {secretKeyRef: {name: braid, key: secret}}}
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          ports:
            - {name: braid, containerPort: 7946, protocol: TCP}
            - {name: gossip, containerPort: 7946, protocol: UDP}
            - {name: http, containerPort: 8080, protocol: TCP}
          # A shard first verifies its checkpoints, which may be large.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 3
          # Partitions may take four fifths of the limit.
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: checkpoints, mountPath: /checkpoints}
  # Each shard saves every job to its own volume.
  volumeClaimTemplates:
    - metadata:
        name: checkpoints
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 30Gi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: braid-shards
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: braid
      app.kubernetes.io/component: shard
