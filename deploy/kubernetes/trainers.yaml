# It needs a claim named braid-data, which all pods can mount, with the file clicks.csv.
apiVersion: batch/v1
kind: Job
metadata:
  name: braid-clicks
spec:
  completionMode: Indexed
  # Training starts once all parts have joined. Change --part with these.
  completions: 3
  parallelism: 3
  backoffLimit: 12
  # A trainer saves and exits with 0 on SIGTERM. This counts a deleted pod as failed, and replaces it.
  podReplacementPolicy: TerminatingOrFailed
  # Part 0 saves the model, once all the data is done. Another part that is replaced after that would wait for a next run.
  successPolicy:
    rules:
      - succeededIndexes: "0"
  template:
    metadata:
      labels:
        app.kubernetes.io/name: braid
        app.kubernetes.io/component: trainer
    spec:
      restartPolicy: Never
      # Time to flush, and for part 0 to save.
      terminationGracePeriodSeconds: 120
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: trainer
          image: braid:0.1.0
          args:
            - train
            - ctr
            - /data/clicks.csv
            - --out=/data/model
            - --job=clicks
            - --part=$(PART)/3
            - --resume # for a replaced pod, and after the shards have restored the job
            - --timeout=5m # the shards may be starting too
            - --http=:8080
          env:
            - {name: BRAID_SEEDS, value: "braid-shards:7946"}
            - {name: BRAID_SECRET, valueFrom: {secretKeyRef: {name: braid, key: secret}}}
            - name: PART
              valueFrom: {fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}}
          ports:
            - {name: http, containerPort: 8080, protocol: TCP}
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
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp} # for the rows of large data
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: braid-data}
        - name: tmp
          emptyDir: {}
